/* report/summary.h: the whole cluster in figures, for /state and /metrics. */
#pragma once
#include "base/key_map.h"
#include "report/state.h"
#include "scoring/model/recent.h"

struct capacity {
    json_int_t gpus, unhealthy_gpus, borrowed_gpus;
    json_int_t memory_mib, booked_mib, free_mib, stranded_mib;
    struct amount largest;
    int32_t most_idle_gpus; /* on one node */
};

struct namespace_use {
    const char *name;
    json_int_t pods, memory_mib;
};

/* Start from zeroes and the first three. It borrows from the table and from the figures that are added. */
struct summary {
    const struct model_table *model_names;
    struct least_request least_request;
    bool leading;
    json_int_t nodes, pods[SHOWN_STATE_COUNT], pending_pods, overusing_pods;
    struct capacity models[MAX_MODELS];
    struct key_map namespaces; /* to struct namespace_use */
};

void summary_add(struct summary *summary, const struct node_figures *node);
void summary_free(struct summary *summary);
#define AUTO_SUMMARY __attribute__((cleanup(summary_free))) struct summary

json_t *summary_tree(const struct summary *summary, bool may_see_pods);
