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

/* A string as it is, or a number or boolean spelt out in `spare`, since YAML typed by hand leaves such labels and
 * quantities unquoted. NULL for anything else, and for a string that holds NUL. */
struct scalar_text {
    char text[32];
};
const char *tree_scalar(const json_t *value, struct scalar_text *spare);

/* Adds the tree to the buffer in compact form. */
void tree_write(const json_t *root, struct buffer *out);
