/* ledger/victims.h: the one routine that picks which pods must leave a node, among plugin pods and sharers alike. */
#pragma once
#include "ledger/types.h"
#include "scoring/fit/fit.h"

/* What it costs to lose some pods. */
struct loss {
    int64_t top_priority, priority_sum;
    size_t count;
};

#define NO_LOSS ((struct loss){.top_priority = INT64_MIN})
#define WORST_LOSS ((struct loss){.top_priority = INT64_MAX, .count = SIZE_MAX})

void loss_add(struct loss *loss, int32_t priority);
/* By the highest priority among the pods, then their number, then the sum of their priorities. */
bool loss_less(struct loss a, struct loss b);

/* Why pods of lower priority were passed over. */
enum hindrance {
    HINDERED_BY_BUDGET = 1, /* until a budget changes */
    HINDERED_FOR_NOW = 2,   /* by something that ends with no news, such as a bind that is under way */
};

struct victim_query {
    struct entry *preemptor; /* must have needs */
    uint32_t node;
    int64_t now_ms;
    const struct key_map *chosen; /* keys of the UIDs that kube-scheduler will delete; or NULL */
    const struct loss *bar;       /* only a smaller loss is of interest; or NULL */
    unsigned hindrances;          /* added to, if no victims would do without those pods */
};

struct victims {
    struct loss loss;
    struct entry **pods;        /* loss.count of them; those under a budget come first */
    struct placement placement; /* of the preemptor, once they have gone */
};

/* The cheapest pods of lower priority whose leaving lets the pod fit, beside those that are leaving anyway. Only pods
 * with devices are picked, and none beyond its disruption budget. False if no choice would do. */
bool victims_find(struct ledger *ledger, struct victim_query *query, struct victims *out);
void victims_free(struct victims *victims);
#define AUTO_VICTIMS __attribute__((cleanup(victims_free))) struct victims

/* Whether the pod will fit once those that are leaving have gone, and those in `chosen` (or NULL). */
bool victims_suffice(struct ledger *ledger, struct entry *entry, uint32_t node, const struct key_map *chosen,
                     int64_t now_ms);
/* Whether the pod would fit were every pod of lower priority gone, with or without devices and whatever its budget. */
bool victims_could_help(struct ledger *ledger, struct entry *entry, uint32_t node, int64_t now_ms);

/* The pod that the scheduler is at comes before all that are only planned, and before less urgent reservations. */
bool entry_yields_to(const struct entry *other, const struct entry *entry);
/* Whether the pod would fit now, were the pods that yield to it gone. */
bool entry_fits_without_yielders(struct ledger *ledger, struct entry *entry, uint32_t node);
