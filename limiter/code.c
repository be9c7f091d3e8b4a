/* limiter/code.c: modules and libraries. A cubin lists what it will take. PTX does not, and a fat binary holds code for
 * many cards of which little is ever loaded, so for those only the variables that the program looks up are charged. */
#include "limiter/owned.h"
#include "limiter/places.h"
#include "limiter/text.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

/* Both under `books`. Cubins go by handle. Variables go by address, and their extra is their code's handle. */
static PER_PROCESS struct table cubins, variables;

/* An image may lie at any address. */
typedef Elf64_Ehdr __attribute__((aligned(1))) image_header;
typedef Elf64_Shdr __attribute__((aligned(1))) image_section;

static bool lies_within(uint64_t offset, uint64_t bytes, uint64_t length)
{
    return offset <= length && bytes <= length - offset;
}

/* Gives 0 for anything but a cubin. A kernel's shared and local memory have sections too, but take none of the card. */
static uint64_t cubin_size(const char *image, uint64_t length)
{
    const image_header *header = (const void *)image;
    if (!image || length < sizeof *header || !text_after(image, ELFMAG) || image[EI_CLASS] != ELFCLASS64 ||
        header->e_machine != EM_CUDA || header->e_shentsize != sizeof(Elf64_Shdr) ||
        header->e_shstrndx >= header->e_shnum ||
        !lies_within(header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), length))
        return 0;
    const image_section *sections = (const void *)(image + header->e_shoff), *names = &sections[header->e_shstrndx];
    if (!names->sh_size || !lies_within(names->sh_offset, names->sh_size, length) ||
        image[names->sh_offset + names->sh_size - 1])
        return 0;
    uint64_t bytes = 0;
    for (const image_section *section = sections; section < sections + header->e_shnum; section++) {
        const char *name = image + names->sh_offset + least(section->sh_name, names->sh_size - 1);
        if (section->sh_flags & SHF_ALLOC && !text_after(name, ".nv.shared") && !text_after(name, ".nv.local"))
            bytes = least(bytes + least(section->sh_size, TOO_LARGE), TOO_LARGE);
    }
    return bytes;
}

/* An image in memory comes with no length, so it is trusted as far as the driver trusts it. */
static uint64_t size_in_memory(const void *image)
{
    return cubin_size(image, TOO_LARGE);
}

static uint64_t size_in_file(const char *path)
{
    int fd = SYSTEM(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return 0;
    long length = SYSTEM(lseek, fd, 0, SEEK_END);
    void *image = length > 0 ? map(length, PROT_READ, fd) : NULL;
    SYSTEM(close, fd);
    uint64_t bytes = cubin_size(image, length);
    unmap(image, length);
    return bytes;
}

static bool begin(struct record *cubin, uint64_t bytes)
{
    struct place place = bytes ? place_current() : (struct place){0};
    *cubin = (struct record){.card = place.card, .bytes = bytes, .owner = place.owner};
    return charge_take(cubin->card, bytes);
}

static cu_result finish(struct record *cubin, cu_result result, const void *handle)
{
    cubin->key = (uintptr_t)handle;
    return charge_keep(&cubins, cubin, result);
}

cu_result cuModuleLoad(struct cu_module **module, const char *path)
{
    PASS_UNLESS_LIMITED(cuModuleLoad, module, path);
    struct record cubin;
    if (!begin(&cubin, size_in_file(path)))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuModuleLoad)(module, path);
    return finish(&cubin, result, result ? NULL : *module);
}

cu_result cuModuleLoadData(struct cu_module **module, const void *image)
{
    PASS_UNLESS_LIMITED(cuModuleLoadData, module, image);
    struct record cubin;
    if (!begin(&cubin, size_in_memory(image)))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuModuleLoadData)(module, image);
    return finish(&cubin, result, result ? NULL : *module);
}

cu_result cuModuleLoadDataEx(struct cu_module **module, const void *image, unsigned count, unsigned *options,
                             void **values)
{
    PASS_UNLESS_LIMITED(cuModuleLoadDataEx, module, image, count, options, values);
    struct record cubin;
    if (!begin(&cubin, size_in_memory(image)))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuModuleLoadDataEx)(module, image, count, options, values);
    return finish(&cubin, result, result ? NULL : *module);
}

cu_result cuLibraryLoadData(struct cu_library **library, const void *image, unsigned *jit_options, void **jit_values,
                            unsigned jit_count, unsigned *options, void **values, unsigned count)
{
    PASS_UNLESS_LIMITED(cuLibraryLoadData, library, image, jit_options, jit_values, jit_count, options, values, count);
    struct record cubin;
    if (!begin(&cubin, size_in_memory(image)))
        return CU_OUT_OF_MEMORY;
    cu_result result =
        REAL(cuLibraryLoadData)(library, image, jit_options, jit_values, jit_count, options, values, count);
    return finish(&cubin, result, result ? NULL : *library);
}

cu_result cuLibraryLoadFromFile(struct cu_library **library, const char *path, unsigned *jit_options, void **jit_values,
                                unsigned jit_count, unsigned *options, void **values, unsigned count)
{
    PASS_UNLESS_LIMITED(cuLibraryLoadFromFile, library, path, jit_options, jit_values, jit_count, options, values,
                        count);
    struct record cubin;
    if (!begin(&cubin, size_in_file(path)))
        return CU_OUT_OF_MEMORY;
    cu_result result =
        REAL(cuLibraryLoadFromFile)(library, path, jit_options, jit_values, jit_count, options, values, count);
    return finish(&cubin, result, result ? NULL : *library);
}

/* The variable exists already, so it is charged even past the limit. */
static void note_variable(const void *code, cu_address address, uint64_t bytes)
{
    struct place place = place_current();
    LOCK(books);
    const struct record *cubin = table_find(&cubins, (uintptr_t)code);
    if (!place.card || !address || (cubin && cubin->card == place.card))
        return;
    struct record *variable = table_add(&variables, address);
    ledger_change(place.card, 0, bytes);
    ledger_change(variable->card, variable->bytes, 0);
    *variable = (struct record){address, place.card, bytes, place.owner, (uintptr_t)code};
}

/* The program may leave out either result, so the limiter asks again for both. */
cu_result cuModuleGetGlobal(unsigned *address, unsigned *bytes, struct cu_module *module, const char *name)
{
    PASS_UNLESS_LIMITED(cuModuleGetGlobal, address, bytes, module, name);
    unsigned at = 0, size = 0;
    cu_result result = REAL(cuModuleGetGlobal)(address, bytes, module, name);
    if (result == CU_OK && REAL(cuModuleGetGlobal)(&at, &size, module, name) == CU_OK)
        note_variable(module, at, size);
    return result;
}

cu_result cuModuleGetGlobal_v2(cu_address *address, size_t *bytes, struct cu_module *module, const char *name)
{
    PASS_UNLESS_LIMITED(cuModuleGetGlobal_v2, address, bytes, module, name);
    cu_address at = 0;
    size_t size = 0;
    cu_result result = REAL(cuModuleGetGlobal_v2)(address, bytes, module, name);
    if (result == CU_OK && REAL(cuModuleGetGlobal_v2)(&at, &size, module, name) == CU_OK)
        note_variable(module, at, size);
    return result;
}

cu_result cuLibraryGetGlobal(cu_address *address, size_t *bytes, struct cu_library *library, const char *name)
{
    PASS_UNLESS_LIMITED(cuLibraryGetGlobal, address, bytes, library, name);
    cu_address at = 0;
    size_t size = 0;
    cu_result result = REAL(cuLibraryGetGlobal)(address, bytes, library, name);
    if (result == CU_OK && REAL(cuLibraryGetGlobal)(&at, &size, library, name) == CU_OK)
        note_variable(library, at, size);
    return result;
}

static cu_result end(const struct record *cubin, const void *code, cu_result result)
{
    charge_end(&cubins, cubin, result);
    LOCK(books);
    struct record *variable;
    for (size_t at = 0; result == CU_OK && (variable = table_from(&variables, &at));) {
        if (variable->extra == (uintptr_t)code) {
            ledger_change(variable->card, variable->bytes, 0);
            table_remove(&variables, variable);
        } else {
            at++;
        }
    }
    return result;
}

cu_result cuModuleUnload(struct cu_module *module)
{
    PASS_UNLESS_LIMITED(cuModuleUnload, module);
    struct record cubin = charge_detach(&cubins, (uintptr_t)module);
    return end(&cubin, module, REAL(cuModuleUnload)(module));
}

cu_result cuLibraryUnload(struct cu_library *library)
{
    PASS_UNLESS_LIMITED(cuLibraryUnload, library);
    struct record cubin = charge_detach(&cubins, (uintptr_t)library);
    return end(&cubin, library, REAL(cuLibraryUnload)(library));
}

void code_end_owned(uint64_t owner)
{
    charge_end_owned(&cubins, owner);
    charge_end_owned(&variables, owner);
}
