/* scoring/model/models.h: GPU model names as small numbers, and the sets of them that pods allow. */
#pragma once
#include "scoring/model/inventory.h"

enum {
    MAX_MODELS = 256,
    MODEL_UNKNOWN = 0, /* has no name, so no list of models matches it */
};

struct model_set {
    uint64_t bits[MAX_MODELS / 64];
};

/* A zeroed struct is empty. */
struct model_table {
    size_t named_count;
    char names[MAX_MODELS][MODEL_SIZE];
};

/* MODEL_UNKNOWN for an empty name, or once the table is full. */
uint8_t model_number(struct model_table *table, const char *name);

/* Whether each of the words, up to the first comma, is a whole word of the name, in any case. False for no words. */
bool model_has_words(const char *name, const char *words);
/* The models that have the words of any entry of a comma list; all of them if the list is NULL. */
struct model_set models_matching(const struct model_table *table, const char *list);

static inline bool model_set_has(const struct model_set *set, uint8_t model)
{
    return set->bits[model / 64] >> (model % 64) & 1;
}

static inline void model_set_add(struct model_set *set, uint8_t model)
{
    set->bits[model / 64] |= (uint64_t)1 << (model % 64);
}

static inline bool model_set_covers(const struct model_set *set, const struct model_set *part)
{
    uint64_t missing = 0;
    for (size_t i = 0; i < ARRAY_LEN(set->bits); i++)
        missing |= part->bits[i] & ~set->bits[i];
    return !missing;
}
