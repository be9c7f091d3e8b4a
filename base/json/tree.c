#include "base/json/tree.h"

#include <stdarg.h>
#include <stdio.h>

json_t *tree_get_path(const json_t *root, ...)
{
    json_t *value = (json_t *)root;
    va_list keys;
    va_start(keys, root);
    for (const char *key; value && (key = va_arg(keys, const char *));)
        value = json_object_get(value, key);
    va_end(keys);
    return json_is_null(value) ? NULL : value;
}

const char *tree_string_or_empty(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

json_t *tree_object_at(json_t *parent, const char *key)
{
    if (!json_is_object(json_object_get(parent, key)))
        json_object_set_new(parent, key, json_object());
    return json_object_get(parent, key);
}

json_t *tree_find(const json_t *array, const char *key, const char *text)
{
    tree_each_item (item, array)
        if (tree_is(item, key, text))
            return item;
    return NULL;
}

const char *tree_scalar(const json_t *value, struct scalar_text *spare)
{
    if (json_is_string(value))
        return strlen(json_string_value(value)) == json_string_length(value) ? json_string_value(value) : NULL;
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    if (json_is_integer(value))
        snprintf(spare->text, sizeof spare->text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        snprintf(spare->text, sizeof spare->text, "%.15g", json_real_value(value));
    else
        return NULL;
    return spare->text;
}

static int add_to_buffer(const char *bytes, size_t length, void *buffer)
{
    buffer_add(buffer, bytes, length);
    return 0;
}

void tree_write(const json_t *root, struct buffer *out)
{
    json_dump_callback(root, add_to_buffer, out, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
}

json_t *tree_as_string(const json_t *root)
{
    AUTO_BUFFER text = {0};
    tree_write(root, &text);
    return json_string(text.data);
}
