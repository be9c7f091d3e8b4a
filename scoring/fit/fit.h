/* scoring/fit/fit.h: whether and where a request fits a node. Reserves nothing. */
#pragma once
#include "scoring/policy/policy.h"

/* Empty for a pod that takes none of gpupack's own devices. */
struct placement {
    size_t container_share_count, share_count;
    struct share container_shares[MAX_SHARES];
    struct share shares[MAX_SHARES]; /* the whole pod's, one for each device */
};

/* Finds the devices that the policy likes best. On false, *out means nothing. */
bool fit_place(const struct query *query, const struct node *node, struct placement *out);

/* Whether it takes a card that is yet to be borrowed. */
bool placement_needs_holder(const struct placement *placement, const struct node *node);

/* Whether the first container request, or else the first seat request, may use this kind of device. For a container,
 * it sets the amount that would be taken. */
bool fit_kind(const struct request *request, const struct kind *kind, struct amount *amount);

struct verdict {
    uint8_t refusal;
    uint8_t cards_needed, cards_found; /* for the two refusals about too few cards */
};

/* Why fit_place fails. It is the slower of the two, so ask only when the answer will be shown. */
struct verdict fit_explain(const struct query *query, const struct node *node);

/* Whether the request could fit if other pods left. */
static inline bool refusal_is_about_room(enum refusal refusal)
{
    return refusal >= REFUSAL_GPU_FULL && refusal <= REFUSAL_HOST_FULL;
}

/* What the pod would hold. The caller frees it. */
struct booking fit_booking(const struct request *request, const struct node *node, const struct placement *placement);
/* The same for CPU, memory and plugin seats alone, which need no placement. */
struct booking request_booking(const struct request *request);
