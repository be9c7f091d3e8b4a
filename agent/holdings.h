/* agent/holdings.h: what the agent believes of who holds what, through the kubelet's faults and restarts. */
#pragma once
#include <jansson.h>

#include "base/base.h"

/* Start from a zeroed one with the path set. Both objects are as kubelet_list_pods() gives them. */
struct holdings {
    const char *socket_path;
    json_t *pods;        /* NULL until the kubelet has answered */
    json_t *unconfirmed; /* those from before a gap that the kubelet has not shown since */
    int64_t doubt_until_ms;
    bool failing;
};

void holdings_poll(struct holdings *holdings, const json_t *node, const json_t *uuids);
/* The report annotation's document, which the caller owns, or NULL if the kubelet has never answered. */
json_t *holdings_report(const struct holdings *holdings, json_t *usage, json_t *measured);
void holdings_free(struct holdings *holdings);
