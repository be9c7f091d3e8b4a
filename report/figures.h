/* report/figures.h: the figures about one node that the summary adds up. */
#pragma once
#include "report/occupancy.h"

enum shown_state {
    SHOWN_RESERVED,
    SHOWN_HELD,
    SHOWN_BINDING,
    SHOWN_BOUND,
    SHOWN_STATE_COUNT,
};
extern const char *const shown_state_names[SHOWN_STATE_COUNT];
/* For a pod that has a node. */
enum shown_state shown_state_of(enum pod_state state);

/* Nothing is free or stranded on a node that takes no pods. */
struct card_figures {
    int32_t memory_mib, booked_mib, free_mib, stranded_mib;
    struct amount largest; /* the most of each that one of its devices offers */
    uint8_t model;
    bool unhealthy, borrowed;
    bool idle;     /* a pod could have all of it */
    bool leftover; /* what is free is the rest of a shared card, which may be too small to be of use */
};

struct pod_figures {
    char *namespace;
    uint64_t namespace_key;
    int64_t memory_mib;
    enum shown_state state;
    bool overuses;
};

struct node_figures {
    size_t card_count, pod_count;
    struct card_figures *cards;
    struct pod_figures *pods;
};

/* Models are numbered in the table, which grows. */
struct node_figures node_figures_of(const struct occupancy *occupancy, const struct pod_views *pods,
                                    struct model_table *models);
void node_figures_free(struct node_figures *figures);
