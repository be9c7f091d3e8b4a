#include "ledger/ledger.h"

#include <stdlib.h>

#include "ledger/dra.h"
#include "ledger/features.h"
#include "ledger/news.h"

static const struct feature *const features[] = {
    [HOLDS] = &holds_feature,           [UNLISTED] = &unlisted_feature,
    [OFFERS] = &offers_feature,         [WAKING] = &waking_feature,
    [BUDGETS] = &budgets_feature,       [DEPARTURES] = &departures_feature,
    [BORROWING] = &borrowing_feature,   [RESERVATIONS] = &reservations_feature,
    [PREEMPTORS] = &preemptors_feature, [PLANNING] = &planning_feature,
    [TICKETS] = &tickets_feature,       [OVERUSE] = &overuse_feature,
    [BACKSTOP] = &backstop_feature,     [DRA] = &dra_feature,
    [FAULTS] = &faults_feature,         [UNWIRED] = &unwired_feature,
};
_Static_assert(ARRAY_LEN(features) <= MAX_FEATURES, "each feature needs a slot in the core");

struct ledger *ledger_create(struct ledger_settings settings)
{
    struct ledger *ledger = NEW(struct ledger);
    *ledger = (struct ledger){settings, .ranker = ranker_create(), .feature_count = ARRAY_LEN(features),
                              .features = features};
    ledger->cluster.catalog.borrowing = !settings.no_borrowing;
    for (size_t i = 0; i < ARRAY_LEN(features); i++) {
        ledger->parts[i] = new_array(features[i]->ledger_part_bytes, 1);
        for (size_t kind = 0; kind < EVENT_KINDS; kind++)
            ledger->listeners[kind] |= (features[i]->on[kind] || features[i]->pod_part_ends[kind]) << i;
    }
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->pods.capacity; i++)
        if (ledger->pods.slots[i].key)
            entry_free(ledger, ledger->pods.slots[i].pointer);
    tell(LEDGER_ENDING, (struct event){.ledger = ledger});
    for (size_t i = 0; i < MAX_FEATURES; i++) {
        for (size_t node = 0; node < ledger->cluster.node_count; node++)
            part_drop(&ledger->nodes[node].parts[i]);
        free(ledger->parts[i]);
    }
    key_map_free(&ledger->pods);
    cluster_free(&ledger->cluster);
    policy_destroy(ledger->settings.policy);
    ranker_destroy(ledger->ranker);
    free(ledger->nodes);
    free(ledger->orphans);
    free(ledger);
}

void ledger_expire(struct ledger *ledger, int64_t now_ms)
{
    time_passed(ledger, now_ms);
}

static void set_inventory(struct ledger *ledger, uint32_t node, struct inventory *inventory)
{
    node_set(ledger, node, dra_overlay(ledger, node, inventory));
    nodes_sweep(ledger);
}

void ledger_node_seen(struct ledger *ledger, const char *name, struct inventory *inventory)
{
    uint32_t node = node_add(ledger, name);
    ledger->nodes[node].list_number = ledger->node_lists;
    set_inventory(ledger, node, inventory);
}

void ledger_node_gone(struct ledger *ledger, const char *name)
{
    uint32_t node = cluster_find(&ledger->cluster, key_of(name));
    if (node != NO_NODE)
        set_inventory(ledger, node, NULL);
}

void ledger_nodes_listing(struct ledger *ledger)
{
    ledger->node_lists++;
}

void ledger_nodes_listed(struct ledger *ledger)
{
    for (size_t node = 0; node < ledger->cluster.node_count; node++)
        if (ledger->cluster.nodes[node].inventory && ledger->nodes[node].list_number != ledger->node_lists)
            set_inventory(ledger, node, NULL);
}

void ledger_pod_seen(struct ledger *ledger, struct pod *pod)
{
    if (pod->finished) {
        ledger_pod_gone(ledger, pod->uid);
        return;
    }
    struct entry *entry = entry_update(ledger, pod);
    entry_listed(ledger, entry);
    entry->watched_version = strtoull(pod->version, NULL, 10);
    if (*pod->node_name)
        entry_seen_bound(ledger, entry, pod);
}

bool ledger_pod_gone(struct ledger *ledger, const char *uid)
{
    struct entry *entry = entry_find(ledger, uid);
    bool known = entry;
    if (known)
        entry_remove(ledger, entry);
    nodes_sweep(ledger);
    return known;
}

void ledger_pods_listing(struct ledger *ledger)
{
    ledger->pod_lists++;
    ledger->listing_pods = true;
}

void ledger_pods_listed(struct ledger *ledger)
{
    struct entry **gone = NULL;
    size_t gone_count = 0;
    for (size_t i = 0; i < ledger->pods.capacity; i++) {
        struct entry *entry = ledger->pods.slots[i].pointer;
        if (entry && !entry->listed)
            tell(POD_MISSED, (struct event){ledger, .entry = entry});
        else if (entry && entry->list_number != ledger->pod_lists)
            *APPEND(gone, gone_count) = entry;
    }
    for (size_t i = 0; i < gone_count; i++)
        entry_remove(ledger, gone[i]);
    free(gone);
    ledger->listing_pods = false;
    tell(PODS_LISTED, (struct event){.ledger = ledger});
}

bool ledger_has_watched(const struct ledger *ledger, const char *uid, const char *version)
{
    const struct entry *entry = entry_find(ledger, uid);
    return entry && !ledger->listing_pods && entry->watched_version >= strtoull(version, NULL, 10);
}

bool ledger_has_foreign_gpus(const struct ledger *ledger)
{
    return ledger->foreign_count > 0;
}
