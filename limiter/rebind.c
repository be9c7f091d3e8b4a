#include "limiter/rebind.h"

#include "limiter/driver.h"
#include "limiter/loader.h"
#include "limiter/objects.h"
#include "limiter/text.h"

#include <link.h>
#include <sys/mman.h>

#if defined(__x86_64__)
#define CALL_SLOT R_X86_64_JUMP_SLOT
#else
#define CALL_SLOT R_AARCH64_JUMP_SLOT
#endif

extern int page_size(void) __asm__("getpagesize") BORROWED;

/* A library and all that it needs, in the order in which the loader searches them. */
struct scope {
    unsigned count;
    struct object objects[1024];
};

/* One place where an object keeps the address of a symbol. */
struct slot {
    const struct object *object;
    const Elf64_Sym *symbol;
    const char *name;
    void **value;
    bool for_calls; /* so it may not have been filled yet */
};

/* The hashes of the file names that rebind_expect() was last given. */
static uint64_t expected[32];
static unsigned expected_count;

/* The loader has made the whole pages of the PT_GNU_RELRO segment read-only. */
static void write_slot(const struct slot *slot, void *value)
{
    static PER_PROCESS struct lock writing;
    const Elf64_Phdr *loaded = object_segment(slot->object, PT_LOAD, slot->value);
    const Elf64_Phdr *sealed = object_segment(slot->object, PT_GNU_RELRO, slot->value);
    if (!loaded || !(loaded->p_flags & PF_W) || !page_size)
        return;
    uintptr_t size = page_size(), page = (uintptr_t)slot->value & -size;
    bool is_sealed = sealed && page + size <= slot->object->base + sealed->p_vaddr + sealed->p_memsz;
    LOCK(writing);
    if (is_sealed && SYSTEM(mprotect, page, size, PROT_READ | PROT_WRITE) < 0) {
        WARN_ONCE("the memory limit may not cover ", slot->object->path);
        return;
    }
    STORE(*slot->value, value);
    if (is_sealed)
        SYSTEM(mprotect, page, size, PROT_READ);
}

static void each_slot(const struct object *object, void (*visit)(const struct slot *, const struct scope *),
                      const struct scope *scope)
{
    static const int64_t tags[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const Elf64_Sym *symbols = object_table(object, DT_SYMTAB);
    const char *names = object_table(object, DT_STRTAB);
    for (size_t t = 0; t < ARRAY_LEN(tags) && symbols && names; t++) {
        const Elf64_Rela *relocations = object_table(object, tags[t][0]);
        size_t count = relocations ? object_value(object, tags[t][1]) / sizeof *relocations : 0;
        for (size_t i = 0; i < count; i++) {
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
            struct slot slot = {object, symbol, names + symbol->st_name,
                                pointer_to(object->base + relocations[i].r_offset),
                                ELF64_R_TYPE(relocations[i].r_info) == CALL_SLOT};
            if (symbol != symbols && (*slot.name == 'c' || *slot.name == 'n' || *slot.name == 'd'))
                visit(&slot, scope);
        }
    }
}

static void point_at_hook(const struct slot *slot, const struct scope *scope)
{
    enum call hook = hook_named(slot->name);
    void *ours = hook == NO_HOOK ? loader_hook(slot->name) : hook_function(hook);
    if (!ours)
        return;
    void *real = hook == NO_HOOK ? loader_real(slot->name) : driver_function(hook), *bound = *slot->value;
    for (unsigned i = scope->count; slot->for_calls && i-- > 0;)
        bound = object_function(&scope->objects[i], slot->name) ?: bound;
    if (real && bound == real)
        write_slot(slot, ours);
}

static bool is_named(const struct object *object, const void *name)
{
    return text_equal(object_name(object), name) || text_equal(object->path, name);
}

static void add_needed(struct scope *scope, const char *name)
{
    for (unsigned i = 0; i < scope->count; i++)
        if (is_named(&scope->objects[i], name))
            return;
    if (scope->count < ARRAY_LEN(scope->objects) && object_find(0, is_named, name, &scope->objects[scope->count]))
        scope->count++;
}

void rebind_deep(void *handle)
{
    struct scope *scope = map_zeroed(sizeof *scope);
    if (!scope)
        return;
    scope->count = object_find(0, object_holds, ((struct link_map *)handle)->l_ld, scope->objects);
    for (unsigned i = 0; i < scope->count; i++)
        for (const Elf64_Dyn *entry = scope->objects[i].dynamic; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_NEEDED)
                add_needed(scope, (const char *)object_table(&scope->objects[i], DT_STRTAB) + entry->d_un.d_val);
    driver_doubt();
    for (unsigned i = 0; i < scope->count; i++)
        if (scope->objects[i].order >= scope->objects[0].order)
            each_slot(&scope->objects[i], point_at_hook, scope);
    unmap(scope, sizeof *scope);
}

void rebind_expect(const char *path)
{
    unsigned at = __atomic_fetch_add(&expected_count, 1, __ATOMIC_SEQ_CST) % ARRAY_LEN(expected);
    STORE(expected[at], hash_text(text_file_name(path)));
}

void rebind_if_expected(void *handle)
{
    const char *path = LOAD(expected_count) ? ((struct link_map *)handle)->l_name : NULL;
    if (!path)
        return;
    uint64_t name = hash_text(text_file_name(path));
    for (size_t i = 0; i < ARRAY_LEN(expected); i++) {
        if (LOAD(expected[i]) == name) {
            rebind_deep(handle);
            STORE(expected[i], 0);
        }
    }
}

static bool is_variable(const Elf64_Sym *symbol)
{
    return symbol && symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT;
}

static void point_at_variable(const struct slot *slot, const struct scope *scope)
{
    (void)scope;
    enum call hook = is_variable(slot->symbol) ? hook_named(slot->name) : NO_HOOK;
    if (hook != NO_HOOK && *slot->value == hook_function(hook))
        write_slot(slot, pointer_to(slot->object->base + slot->symbol->st_value));
}

void rebind_variables(const void *address)
{
    struct object object;
    if (!object_find(0, object_holds, address, &object))
        return;
    for (enum call hook = 0; hook < HOOK_COUNT; hook++) {
        if (is_variable(object_symbol(&object, hook_name(hook)))) {
            each_slot(&object, point_at_variable, NULL);
            return;
        }
    }
}
