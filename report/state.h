/* report/state.h: one node as /state shows it, and the figures about it that the summary adds up. */
#pragma once
#include <jansson.h>

#include "ledger/views.h"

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

/* One node and its pods, copied so that they can be described outside the lock. */
struct node_view {
    struct node node; /* with no name at a spare index */
    struct pod_views pods;
};

struct node_view node_view_of(const struct ledger *ledger, uint32_t node);
void node_view_free(struct node_view *view);
#define AUTO_NODE_VIEW __attribute__((cleanup(node_view_free))) struct node_view

/* The caller owns the tree and the figures. Models are numbered in the table, which grows. `may_see_pods` covers their
 * identities and problems. */
json_t *state_node(const struct node_view *subject, bool may_see_pods, struct model_table *models,
                   struct node_figures *figures);
void node_figures_free(struct node_figures *figures);

enum {
    MOST_PENDING = 500
};
json_t *state_pending(const struct pod_views *pods, bool may_see_pods);
