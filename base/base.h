/* base/base.h: small helpers that every layer uses. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define MIB ((int64_t)1 << 20)

/* Passes an allocation's result through, and aborts on NULL. The cluster is the only store, so a restart is safe,
 * whereas a ledger that was half updated is not. */
void *must(void *allocated) __attribute__((returns_nonnull));

/* A zeroed array, which the caller frees. */
void *new_array(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
#define NEW(type) ((type *)new_array(1, sizeof(type)))

/* Grows an array of `count` elements by one zeroed element, and returns the array. Capacity is implied by the count:
 * it doubles at each power of two. */
void *array_grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));
#define APPEND(array, count) ((array) = array_grow((array), (count), sizeof(*(array))), &(array)[(count)++])

/* Names, UIDs and UUIDs are compared by this key wherever speed or size matters. Never zero. */
static inline uint64_t key_of_bytes(const void *bytes, size_t length)
{
    uint64_t key = XXH3_64bits(bytes, length);
    return key ? key : 1;
}

static inline uint64_t key_of(const char *text)
{
    return key_of_bytes(text, strlen(text));
}

/* What follows the prefix, or NULL if text does not start with it. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* Both give NULL for nothing. */
#define COPY_ARRAY(array, count)                                                                                       \
    ((count) ? memcpy(new_array(count, sizeof *(array)), array, (count) * sizeof *(array)) : NULL)
static inline char *copy_text(const char *text)
{
    return text ? must(strdup(text)) : NULL;
}
