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

/* Moves *text to the start of the next word before `end`, and returns its length; 0 if there is none. */
static size_t next_word(const char **text, const char *end)
{
    while (*text < end && !isalnum((unsigned char)**text))
        ++*text;
    size_t length = 0;
    while (*text + length < end && isalnum((unsigned char)(*text)[length]))
        length++;
    return length;
}

static bool has_word(const char *name, const char *word, size_t word_length)
{
    const char *end = name + strlen(name);
    for (size_t length; (length = next_word(&name, end)); name += length)
        if (length == word_length && strncasecmp(name, word, length) == 0)
            return true;
    return false;
}

static bool entry_matches(const char *entry, const char *end, const char *name)
{
    size_t words = 0;
    for (size_t length; (length = next_word(&entry, end)); entry += length, words++)
        if (!has_word(name, entry, length))
            return false;
    return words > 0;
}

struct model_set models_matching(const struct model_table *table, const char *list)
{
    struct model_set set;
    memset(&set, list ? 0 : 0xff, sizeof set);
    while (list && *list) {
        const char *end = strchrnul(list, ',');
        for (size_t model = 1; model <= table->named_count; model++)
            if (entry_matches(list, end, table->names[model]))
                model_set_add(&set, model);
        list = end + (*end == ',');
    }
    return set;
}
