/* scoring/model/refusal.h: why a node does not take a pod. */
#pragma once
#include <stdbool.h>

enum refusal {
    REFUSAL_NONE,
    /* Would fit if other pods left. */
    REFUSAL_GPU_FULL,
    REFUSAL_TOO_FEW_FREE_CARDS,
    REFUSAL_EXTRA_FULL,
    REFUSAL_DRAINING,
    REFUSAL_HOST_FULL,
    /* The pod and the node do not suit each other. */
    REFUSAL_NOT_OFFERED,
    REFUSAL_NOT_MANAGED,
    REFUSAL_NO_FRACTIONS,
    REFUSAL_FOREIGN_PLUGIN,
    REFUSAL_DRA,
    REFUSAL_TOO_SMALL,
    REFUSAL_TOO_FEW_CARDS,
    REFUSAL_HOST_TOO_SMALL,
    REFUSAL_MODEL,
    REFUSAL_ISOLATION,
    REFUSAL_MIN_MEMORY,
    REFUSAL_ONE_REPLICA,
    /* The node needs time or an administrator. */
    REFUSAL_UNKNOWN_NODE,
    REFUSAL_CORDONED,
    REFUSAL_UNHEALTHY,
    REFUSAL_MIG_CHANGING,
    REFUSAL_DRIVER_CHANGING,
    REFUSAL_PLUGIN_CONFLICT,
    REFUSAL_BAD_INVENTORY,
    REFUSAL_UNREADABLE_POD,
    REFUSAL_COUNT,
};

/* Whether it closes all of a node's GPUs for a while, during which its resources may vanish. */
static inline bool refusal_is_pause(enum refusal refusal)
{
    return refusal == REFUSAL_MIG_CHANGING || refusal == REFUSAL_DRIVER_CHANGING;
}

/* Whether it says only that the node has no devices of the pod's kind. */
static inline bool refusal_is_of_kind(enum refusal refusal)
{
    return refusal >= REFUSAL_NOT_OFFERED && refusal <= REFUSAL_DRA;
}
