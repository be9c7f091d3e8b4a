#include "api/admission/patch.h"

#include "base/json/tree.h"

static void compare(json_t *before, json_t *after, struct buffer *pointer, json_t *patch);

static void compare_member(const char *key, json_t *before, json_t *after, struct buffer *pointer, json_t *patch)
{
    size_t parent_length = pointer->length;
    buffer_add_text(pointer, "/");
    for (const char *at = key; *at; at++) {
        if (*at == '~' || *at == '/')
            buffer_add_text(pointer, *at == '~' ? "~0" : "~1");
        else
            buffer_add(pointer, at, 1);
    }
    compare(before, after, pointer, patch);
    pointer->length = parent_length;
}

/* Either side is NULL where it lacks the value. */
static void compare(json_t *before, json_t *after, struct buffer *pointer, json_t *patch)
{
    if (json_equal(before, after))
        return;
    if (json_is_object(before) && json_is_object(after)) {
        tree_each_member (key, value, before)
            compare_member(key, value, json_object_get(after, key), pointer, patch);
        tree_each_member (key, value, after)
            if (!json_object_get(before, key))
                compare_member(key, NULL, value, pointer, patch);
    } else if (json_array_size(before) && json_array_size(before) == json_array_size(after)) {
        for (size_t i = 0, parent_length = pointer->length; i < json_array_size(before); i++) {
            buffer_printf(pointer, "/%zu", i);
            compare(json_array_get(before, i), json_array_get(after, i), pointer, patch);
            pointer->length = parent_length;
        }
    } else {
        const char *operation = !after ? "remove" : before ? "replace" : "add";
        json_array_append_new(patch, json_pack("{s:s, s:s%, s:O*}", "op", operation, "path", pointer->data,
                                               pointer->length, "value", after));
    }
}

json_t *patch_between(json_t *before, json_t *after)
{
    json_t *patch = json_array();
    AUTO_BUFFER pointer = {0};
    buffer_reserve(&pointer, 0);
    compare(before, after, &pointer, patch);
    return patch;
}
