/* scoring/model/budget.h: label selectors and disruption budgets, with every text reduced to its key (see key_of). */
#pragma once
#include "base/base.h"

struct pod_label {
    uint64_t key, value;
};

/* What a budget or another pod's affinity looks at in a pod. One allocation, freed with free(). */
struct traits {
    bool pending, ready;
    size_t label_count;
    struct pod_label labels[];
};

/* Holds if the pod has the label, with one of the values if any are listed. */
struct requirement {
    uint64_t key;
    bool negated;
    size_t value_count;
    uint64_t *values;
};

/* With no requirements it matches every pod. */
struct selector {
    size_t count;
    struct requirement *requirements;
};

bool selector_matches(const struct selector *selector, const struct traits *pod);
void selector_free(struct selector *selector);

/* A PodDisruptionBudget. */
struct budget {
    uint64_t key, namespace_key;
    uint64_t selector_key; /* equal for equal selectors */
    struct selector selector;
    int32_t allowed;     /* evictions, as of now */
    bool spares_unready; /* a pod that is not ready may go without being counted */
};

/* Whether evicting a pod that the budget selects uses up one of its evictions. */
static inline bool budget_counts(const struct budget *budget, const struct traits *pod)
{
    return !pod->pending && (pod->ready || !budget->spares_unready);
}
