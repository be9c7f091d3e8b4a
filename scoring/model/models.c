#include "scoring/model/models.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

uint8_t model_number(struct model_table *table, const char *name)
{
    for (size_t model = 0; model <= table->named_count; model++)
        if (strcmp(table->names[model], name) == 0)
            return model;
    if (table->named_count == MAX_MODELS - 1)
        return MODEL_UNKNOWN;
    snprintf(table->names[++table->named_count], MODEL_SIZE, "%s", name);
    return table->named_count;
}

static bool has_word(const char *name, const char *word, size_t length)
{
    for (const char *at = name; *at; at++)
        if ((at == name || !isalnum((unsigned char)at[-1])) && strncasecmp(at, word, length) == 0 &&
            !isalnum((unsigned char)at[length]))
            return true;
    return false;
}

bool model_has_words(const char *name, const char *words)
{
    bool any = false;
    for (size_t length; *words && *words != ','; words += MAX(length, 1)) {
        for (length = 0; isalnum((unsigned char)words[length]);)
            length++;
        if (length && !has_word(name, words, length))
            return false;
        any |= length > 0;
    }
    return any;
}

struct model_set models_matching(const struct model_table *table, const char *list)
{
    struct model_set set;
    memset(&set, list ? 0 : 0xff, sizeof set);
    while (list && *list) {
        const char *end = strchrnul(list, ',');
        for (size_t model = 1; model <= table->named_count; model++)
            if (model_has_words(table->names[model], list))
                model_set_add(&set, model);
        list = end + (*end == ',');
    }
    return set;
}
