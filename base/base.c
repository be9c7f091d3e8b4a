#include "base/base.h"

#include <stdlib.h>

void *must(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

void *new_array(size_t count, size_t size)
{
    return must(calloc(MAX(count, 1), size));
}

void *array_grow(void *array, size_t count, size_t size)
{
    if (!array || (count & (count - 1)) == 0)
        array = must(reallocarray(array, MAX(2 * count, 1), size));
    memset((char *)array + count * size, 0, size);
    return array;
}
