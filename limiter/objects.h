/* limiter/objects.h: reads the program and the libraries that are loaded in it. It never calls dlopen() or dlsym(),
 * which would disturb what dlerror() has to say. */
#pragma once
#include "limiter/system.h"

#include <elf.h>

struct object {
    uintptr_t base;
    const char *path;
    const Elf64_Dyn *dynamic;
    const Elf64_Phdr *segments;
    unsigned segment_count;
    unsigned order; /* of loading; the program is 0 */
};

typedef bool object_test(const struct object *object, const void *argument);

/* Finds the first object, from that place in the order, that passes the test. The test runs under the loader's lock. */
bool object_find(unsigned first, object_test *test, const void *argument, struct object *found);
object_test object_holds;   /* the argument is an address */
object_test object_defines; /* the argument is a function's name; never true of the limiter */
bool object_is_limiter(const struct object *object);

/* Its SONAME, or else its file's name. */
const char *object_name(const struct object *object);
/* An entry of its dynamic section, as a number or as an address; 0 if it has none. */
uint64_t object_value(const struct object *object, int64_t tag);
const void *object_table(const struct object *object, int64_t tag);
/* The segment of that type which holds the address, or NULL. */
const Elf64_Phdr *object_segment(const struct object *object, unsigned type, const void *address);

/* What the object itself exports under that name, or NULL. */
const Elf64_Sym *object_symbol(const struct object *object, const char *name);
void *object_function(const struct object *object, const char *name);

/* What dlsym(RTLD_NEXT) would give the limiter. It calls nothing, so it works while a sanitizer is still starting. */
void *object_next_function(const char *name);
