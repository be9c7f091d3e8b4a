#include "limiter/objects.h"

#include "limiter/text.h"

#include <link.h>

#define HIDDEN_VERSION 0x8000

/* The loader's list of objects, under glibc's name and musl's. */
extern struct r_debug glibc_debug __asm__("_r_debug") BORROWED;
extern struct r_debug *musl_debug __asm__("_dl_debug_addr") BORROWED;
extern typeof(dl_iterate_phdr) each_object __asm__("dl_iterate_phdr") BORROWED;

struct search {
    unsigned order, first;
    object_test *test;
    const void *argument;
    struct object *found;
};

static int visit(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    struct object object = {.base = info->dlpi_addr,
                            .path = info->dlpi_name ? info->dlpi_name : "",
                            .segments = info->dlpi_phdr,
                            .segment_count = info->dlpi_phnum,
                            .order = search->order++};
    for (unsigned i = 0; i < object.segment_count; i++)
        if (object.segments[i].p_type == PT_DYNAMIC)
            object.dynamic = pointer_to(object.base + object.segments[i].p_vaddr);
    if (object.order < search->first || !object.dynamic || !search->test(&object, search->argument))
        return 0;
    *search->found = object;
    return 1;
}

bool object_find(unsigned first, object_test *test, const void *argument, struct object *found)
{
    struct search search = {.first = first, .test = test, .argument = argument, .found = found};
    return each_object && each_object(visit, &search);
}

const Elf64_Phdr *object_segment(const struct object *object, unsigned type, const void *address)
{
    for (unsigned i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type == type && (uintptr_t)address - object->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool object_holds(const struct object *object, const void *address)
{
    return object_segment(object, PT_LOAD, address);
}

bool object_is_limiter(const struct object *object)
{
    return object->dynamic == _DYNAMIC;
}

uint64_t object_value(const struct object *object, int64_t tag)
{
    for (const Elf64_Dyn *entry = object->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc adds the base to most of these entries in place, and musl to none. */
const void *object_table(const struct object *object, int64_t tag)
{
    uint64_t value = object_value(object, tag);
    return pointer_to(value && value < object->base ? object->base + value : value);
}

const char *object_name(const struct object *object)
{
    uint64_t offset = object_value(object, DT_SONAME);
    return offset ? (const char *)object_table(object, DT_STRTAB) + offset : text_file_name(object->path);
}

static const Elf64_Sym *symbol_if_named(const struct object *object, uint32_t index, const char *name)
{
    const Elf64_Sym *symbols = object_table(object, DT_SYMTAB);
    const char *names = object_table(object, DT_STRTAB);
    const Elf64_Versym *versions = object_table(object, DT_VERSYM);
    if (!symbols || !names || symbols[index].st_shndx == SHN_UNDEF || (versions && versions[index] & HIDDEN_VERSION))
        return NULL;
    return text_equal(names + symbols[index].st_name, name) ? &symbols[index] : NULL;
}

/* After a header of four words come a Bloom filter, the buckets, and each symbol's hash, odd where a chain ends. */
static const Elf64_Sym *search_gnu_hash(const struct object *object, const uint32_t *table, const char *name)
{
    uint32_t hash = 5381, bucket_count = table[0], first_symbol = table[1];
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    const uint32_t *buckets = table + 4 + 2 * table[2], *hashes = buckets + bucket_count;
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        uint32_t stored = hashes[index - first_symbol];
        const Elf64_Sym *symbol = (stored | 1) == (hash | 1) ? symbol_if_named(object, index, name) : NULL;
        if (symbol || stored & 1)
            return symbol;
    }
    return NULL;
}

/* After a header of two words come the buckets, and each symbol's successor. */
static const Elf64_Sym *search_classic_hash(const struct object *object, const uint32_t *table, const char *name)
{
    uint32_t hash = 0, bucket_count = table[0];
    for (const char *letter = name; *letter; letter++) {
        hash = hash * 16 + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const Elf64_Sym *symbol = NULL;
    for (uint32_t index = table[2 + hash % bucket_count]; index && !symbol; index = table[2 + bucket_count + index])
        symbol = symbol_if_named(object, index, name);
    return symbol;
}

const Elf64_Sym *object_symbol(const struct object *object, const char *name)
{
    const uint32_t *table = object_table(object, DT_GNU_HASH);
    if (table && table[0])
        return search_gnu_hash(object, table, name);
    table = object_table(object, DT_HASH);
    return table && table[0] ? search_classic_hash(object, table, name) : NULL;
}

static bool is_function(const Elf64_Sym *symbol)
{
    return symbol && (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC || ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC);
}

bool object_defines(const struct object *object, const void *name)
{
    return !object_is_limiter(object) && is_function(object_symbol(object, name));
}

void *object_function(const struct object *object, const char *name)
{
    const Elf64_Sym *symbol = object_symbol(object, name);
    if (!is_function(symbol))
        return NULL;
    void *address = pointer_to(object->base + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
}

/* It needs no lock, since it ends at the C library, and nothing before that is ever unloaded. */
void *object_next_function(const char *name)
{
    const struct r_debug *debug = &glibc_debug ? &glibc_debug : &musl_debug ? musl_debug : NULL;
    bool past_limiter = false;
    for (const struct link_map *link = debug ? debug->r_map : NULL; link; link = link->l_next) {
        struct object object = {.base = link->l_addr, .dynamic = link->l_ld};
        void *function = past_limiter && object.dynamic ? object_function(&object, name) : NULL;
        if (function)
            return function;
        past_limiter |= object_is_limiter(&object);
    }
    return NULL;
}
