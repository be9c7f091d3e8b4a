/* base/json/tree.h: shorthand for reading and writing jansson trees. Every reader accepts NULL. */
#pragma once
#include <jansson.h>

#include "base/buffer.h"

/* tree_get(pod, "metadata", "name"): the value at that path, borrowed, or NULL if it is missing or null. */
json_t *tree_get_path(const json_t *root, ...) __attribute__((sentinel));
#define tree_get(root, ...) tree_get_path((root), __VA_ARGS__, NULL)

/* The same for a string, with "" for anything else. */
#define tree_text(root, ...) tree_string_or_empty(tree_get((root), __VA_ARGS__))
const char *tree_string_or_empty(const json_t *value);

/* The same for a whole number, with 0 for anything else. */
#define tree_number(root, ...) json_integer_value(tree_get((root), __VA_ARGS__))

/* Whether the object has that text under the key. A missing value counts as "". */
static inline bool tree_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(tree_text(object, key), text) == 0;
}

/* The array's first object for which tree_is() holds, borrowed, or NULL. */
json_t *tree_find(const json_t *array, const char *key, const char *text);

/* The object under the key, borrowed. An empty one is put there in place of anything else. */
json_t *tree_object_at(json_t *parent, const char *key);

/* Loops that declare their own variables, and evaluate the array or object once. The outer loop of each runs once. */
// NOLINTBEGIN(bugprone-macro-parentheses): declarations
#define tree_each_item(item, array)                                                                                    \
    for (json_t *item##_in = (json_t *)(array), *item; item##_in; item##_in = NULL)                                    \
        for (size_t item##_at = 0; (item = json_array_get(item##_in, item##_at)); item##_at++)
#define tree_each_member(key, value, object)                                                                           \
    for (json_t *key##_in = (json_t *)(object), *value; key##_in; key##_in = NULL)                                     \
        for (const char *key = json_object_iter_key(json_object_iter(key##_in));                                       \
             key && (value = json_object_iter_value(json_object_key_to_iter(key)));                                    \
             key = json_object_iter_key(json_object_iter_next(key##_in, json_object_key_to_iter(key))))
// NOLINTEND(bugprone-macro-parentheses)

/* A string as it is, or a number or boolean spelt out in `spare`, since YAML typed by hand leaves such labels and
 * quantities unquoted. NULL for anything else, and for a string that holds NUL. */
struct scalar_text {
    char text[32];
};
const char *tree_scalar(const json_t *value, struct scalar_text *spare);
/* The same, with a text that lasts to the end of the caller's block. */
#define tree_scalar_text(value) tree_scalar((value), &(struct scalar_text){0})

/* Adds the tree to the buffer in compact form. */
void tree_write(const json_t *root, struct buffer *out);
/* The same text as a JSON string, which the caller owns, as for an annotation. */
json_t *tree_as_string(const json_t *root);
