#include "limiter/loader.h"

#include "limiter/objects.h"
#include "limiter/text.h"

/* The instructions of a hook. The router's third argument is the return address. */
#if defined(__x86_64__)
#define JUMP_BY(router)                                                                                                \
    "endbr64; mov (%rsp), %rdx; push %rdi; push %rsi; push %rax; .cfi_adjust_cfa_offset 24;"                           \
    "call " router "; pop %rsi; pop %rsi; pop %rdi; .cfi_adjust_cfa_offset -24; jmp *%rax;"
#else
#define JUMP_BY(router)                                                                                                \
    "hint 34; mov x2, x30; stp x0, x1, [sp, -32]!; .cfi_adjust_cfa_offset 32; str x30, [sp, 16]; .cfi_offset 30, -16;" \
    "bl " router "; mov x16, x0; ldr x30, [sp, 16]; .cfi_restore 30; ldp x0, x1, [sp], 32;"                            \
    ".cfi_adjust_cfa_offset -32; br x16;"
#endif
#define DEFINE_HOOK(name)                                                                                              \
    __asm__(".pushsection .text; .balign 16; .globl " #name ", own_" #name "; .hidden own_" #name ";"                  \
            ".type " #name ", %function;" #name ": own_" #name                                                         \
            ": .cfi_startproc;" JUMP_BY("route_" #name) ".cfi_endproc; .size " #name ", . - " #name "; .popsection");  \
    __attribute__((visibility("hidden"))) void own_##name(void)

DEFINE_HOOK(dlsym);
DEFINE_HOOK(dlopen);

void *loader_hook(const char *name)
{
    return text_equal(name, "dlsym") ? own_dlsym : text_equal(name, "dlopen") ? own_dlopen : NULL;
}

void *loader_real(const char *name)
{
    static void *real_dlsym, *real_dlopen;
    void **real = text_equal(name, "dlsym") ? &real_dlsym : &real_dlopen;
    if (!LOAD(*real))
        STORE(*real, object_next_function(name));
    return LOAD(*real);
}

/* AddressSanitizer ends a program in which any library comes before its own, in case that one replaces malloc(). */
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
