/* report/state.h: one node as /state shows it, and the figures about it that the summary adds up. */
#pragma once
#include <jansson.h>

#include "scoring/model/node.h"

enum shown_state {
    SHOWN_RESERVED,
    SHOWN_HELD,
    SHOWN_BINDING,
    SHOWN_BOUND,
    SHOWN_STATE_COUNT,
};
extern const char *const shown_state_names[SHOWN_STATE_COUNT];

/* A pod that holds something on the node. */
struct state_pod {
    const char *namespace, *name, *uid;
    enum shown_state state;
    const char *problem; /* why its booking is unreadable */
    const struct booking *booking;
    uint64_t uid_key;
    uint64_t name_key; /* as in struct holding; 0 until the kubelet may know the pod */
};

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

struct state_subject {
    const struct node *node;
    const struct state_pod *pods;
    size_t pod_count;
    bool may_see_pods; /* their identities and problems */
};

/* The caller owns the tree and the figures. Models are numbered in the table, which grows. */
json_t *state_node(const struct state_subject *subject, struct model_table *models, struct node_figures *figures);
void node_figures_free(struct node_figures *figures);
