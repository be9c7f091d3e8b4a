#include "api/node/label.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_QUOTED_LENGTH = 128,
};

const char *quotable(const char *text)
{
    if (!text)
        return "(not text)";
    return strlen(text) <= MAX_QUOTED_LENGTH ? text : "(too long to show)";
}

int label_refuse(struct node_reading *reading, const char *key, const char *expected)
{
    const json_t *value = json_object_get(reading->labels, key);
    if (!value)
        return LABEL_ABSENT;
    inventory_warn(reading->inventory, "Label %s is ignored: \"%s\" is not %s.", key, quotable(tree_scalar_text(value)),
                   expected);
    return LABEL_MALFORMED;
}

int64_t label_number(struct node_reading *reading, const char *key, int64_t max)
{
    const char *text = tree_scalar_text(tree_get(reading->labels, key));
    if (text && isdigit((unsigned char)*text)) {
        char *end;
        int64_t number = strtoll(text, &end, 10);
        if (!*end && number <= max)
            return number;
    }
    char expected[64];
    snprintf(expected, sizeof expected, "a whole number from 0 to %" PRId64, max);
    return label_refuse(reading, key, expected);
}

int label_choice(struct node_reading *reading, const char *key, const char *const *choices)
{
    const char *text = tree_scalar_text(tree_get(reading->labels, key));
    AUTO_BUFFER expected = {0};
    for (int i = 0; choices[i]; i++) {
        if (text && strcmp(text, choices[i]) == 0)
            return i;
        buffer_printf(&expected, "%s\"%s\"", i ? " or " : "", choices[i]);
    }
    return label_refuse(reading, key, expected.data);
}

int label_copy(struct node_reading *reading, const char *key, char *out, size_t size)
{
    const char *text = tree_scalar_text(tree_get(reading->labels, key));
    if (text && strlen(text) < size) {
        memcpy(out, text, strlen(text) + 1);
        return 0;
    }
    char expected[64];
    snprintf(expected, sizeof expected, "text of at most %zu bytes", size - 1);
    return label_refuse(reading, key, expected);
}
