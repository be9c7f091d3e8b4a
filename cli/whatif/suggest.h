/* cli/whatif/suggest.h: what would make room for a pod that fits nowhere. Neither search changes the ledger. */
#pragma once
#include "cli/source.h"

struct misfit {
    const struct source *source;
    const struct request *request;
    const bool *admitted; /* by node */
    int64_t count;        /* of such pods */
};

/* {node, pods: [{namespace, name, to, devices, controlled}]}: the fewest moves found that let one pod fit; or null. */
json_t *suggest_moves(const struct misfit *misfit);

/* [{node, cards, profile, starts, pods, needsMixedStrategy, config}]: MIG layouts for idle cards. */
json_t *suggest_layouts(const struct misfit *misfit);
