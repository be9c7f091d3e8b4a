#include "ledger/offers.h"

#include <stdlib.h>

#include "ledger/features.h"

/* When each thing last happened on a node. */
struct node_epochs {
    struct link link;
    uint64_t changed, gained, pod_came, pod_with_reach_came;
};

struct epochs {
    uint64_t now, node_changed, far_reaching_pod_came;
};

void node_set_add(struct node_set *set, uint32_t node)
{
    if (node == NO_NODE)
        return;
    while (set->word_count <= node / 64)
        (void)APPEND(set->words, set->word_count);
    set->words[node / 64] |= (uint64_t)1 << node % 64;
}

void node_set_clear(struct node_set *set)
{
    free(set->words);
    *set = (struct node_set){0};
}

static struct epochs *epochs_of(const struct ledger *ledger)
{
    return ledger->parts[OFFERS];
}

static struct node_epochs *on_node(struct ledger *ledger, uint32_t node)
{
    return NODE_PART(ledger, node, OFFERS, struct node_epochs);
}

uint64_t epoch_now(const struct ledger *ledger)
{
    return epochs_of(ledger)->now;
}

bool node_changed_since(struct ledger *ledger, uint32_t node, uint64_t epoch)
{
    return (node == NO_NODE ? epochs_of(ledger)->node_changed : on_node(ledger, node)->changed) > epoch;
}

bool node_gained_since(struct ledger *ledger, uint32_t node, uint64_t epoch)
{
    return on_node(ledger, node)->gained > epoch;
}

bool rival_came_since(struct ledger *ledger, uint32_t node, enum reach reach, uint64_t epoch)
{
    return (reach ? on_node(ledger, node)->pod_came : on_node(ledger, node)->pod_with_reach_came) > epoch ||
           (reach == REACH_CLUSTER && epochs_of(ledger)->far_reaching_pod_came > epoch);
}

static void note_change(const struct event *event)
{
    struct epochs *epochs = epochs_of(event->ledger);
    on_node(event->ledger, event->node)->changed = epochs->node_changed = ++epochs->now;
}

static void note_gain(const struct event *event)
{
    if (!event->pod || (event->pod->terminating && event->node != NO_NODE))
        on_node(event->ledger, event->node)->gained = ++epochs_of(event->ledger)->now;
}

static void note_arrival(const struct event *event)
{
    if (event->entry->state == POD_RESERVED)
        return;
    struct epochs *epochs = epochs_of(event->ledger);
    struct node_epochs *node = on_node(event->ledger, event->node);
    enum reach reach = event->entry->needs ? event->entry->needs->reach : REACH_NONE;
    node->pod_came = ++epochs->now;
    if (reach)
        node->pod_with_reach_came = epochs->now;
    if (reach == REACH_CLUSTER)
        epochs->far_reaching_pod_came = epochs->now;
}

const struct feature offers_feature = {
    sizeof(struct epochs),
    .on = {
        [NODE_REPLACED] = note_change, [NODE_GAINED] = note_gain, [POD_NEWS] = note_gain, [POD_BOOKED] = note_arrival}};
