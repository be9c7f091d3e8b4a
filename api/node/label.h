/* api/node/label.h: typed label values. A malformed one gets a warning that names it. */
#pragma once
#include "api/node/reading.h"

enum {
    LABEL_ABSENT = -1,
    LABEL_MALFORMED = -2,
};

/* A whole number from 0 to max. */
int64_t label_number(struct node_reading *reading, const char *key, int64_t max);

/* The value's position in `choices`, which ends with NULL. */
int label_choice(struct node_reading *reading, const char *key, const char *const *choices);

/* Copies the value, and gives 0 if it fitted. */
int label_copy(struct node_reading *reading, const char *key, char *out, size_t size);

/* Warns that the label is not what was `expected`, and gives LABEL_MALFORMED; or gives LABEL_ABSENT. */
int label_refuse(struct node_reading *reading, const char *key, const char *expected);

/* A user's text for a warning, or a stand-in if it would not fit there. Accepts NULL. */
const char *quotable(const char *text);
