#include "scoring/model/budget.h"

#include <stdlib.h>

static bool holds(const struct requirement *requirement, const struct traits *pod)
{
    const struct pod_label *label = pod->labels, *end = label + pod->label_count;
    while (label < end && label->key != requirement->key)
        label++;
    bool found = label < end && !requirement->value_count;
    for (size_t i = 0; label < end && i < requirement->value_count; i++)
        found |= label->value == requirement->values[i];
    return found != requirement->negated;
}

bool selector_matches(const struct selector *selector, const struct traits *pod)
{
    for (size_t i = 0; i < selector->count; i++)
        if (!holds(&selector->requirements[i], pod))
            return false;
    return true;
}

void selector_free(struct selector *selector)
{
    for (size_t i = 0; i < selector->count; i++)
        free(selector->requirements[i].values);
    free(selector->requirements);
}
