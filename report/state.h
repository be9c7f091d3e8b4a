/* report/state.h: one node, and the pods that wait, as /state shows them. */
#pragma once
#include <jansson.h>

#include "report/figures.h"

/* The caller owns the tree and the figures. Models are numbered in the table, which grows. `may_see_pods` covers their
 * identities and problems. */
json_t *state_node(const struct node_view *subject, bool may_see_pods, struct model_table *models,
                   struct node_figures *figures);

enum {
    MOST_PENDING = 500
};
json_t *state_pending(const struct pod_views *pods, bool may_see_pods);
