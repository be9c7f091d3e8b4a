/* Follows what the cluster says of its nodes and pods. */
#include <stdlib.h>

#include "ledger/entry.h"

static void set_inventory(struct ledger *ledger, uint32_t node, struct inventory *inventory)
{
    const struct inventory *old = ledger->cluster.nodes[node].inventory;
    ledger->foreign_count += (inventory && inventory->foreign) - (old && old->foreign);
    if (!old || !inventory || old->traits_key != inventory->traits_key)
        ledger->sites[node].changed_epoch = ledger->changed_epoch = ++ledger->epoch;
    node_set_inventory(&ledger->cluster.nodes[node], inventory, &ledger->cluster.catalog);
    site_recount(ledger, node);
    site_vacated(ledger, node);
    sites_sweep(ledger);
}

void ledger_node_seen(struct ledger *ledger, const char *name, struct inventory *inventory)
{
    uint32_t node = site_add(ledger, name);
    const struct inventory *known = ledger->cluster.nodes[node].inventory;
    ledger->sites[node].seen_in_list = ledger->node_list;
    if (known && inventory_equal(known, inventory))
        inventory_destroy(inventory);
    else
        set_inventory(ledger, node, inventory);
}

void ledger_node_gone(struct ledger *ledger, const char *name)
{
    uint32_t node = cluster_find(&ledger->cluster, key_of(name));
    if (node != NO_NODE)
        set_inventory(ledger, node, NULL);
}

bool ledger_has_foreign_gpus(const struct ledger *ledger)
{
    return ledger->foreign_count > 0;
}

void ledger_nodes_listing(struct ledger *ledger)
{
    ledger->node_list++;
}

void ledger_nodes_listed(struct ledger *ledger)
{
    for (size_t node = 0; node < ledger->site_count; node++)
        if (ledger->cluster.nodes[node].inventory && ledger->sites[node].seen_in_list != ledger->node_list)
            set_inventory(ledger, node, NULL);
}

void ledger_pod_seen(struct ledger *ledger, struct pod *pod)
{
    if (pod->finished) {
        ledger_pod_gone(ledger, pod->uid);
        return;
    }
    /* News that a booked pod is unbound changes nothing, since it may be older than our Binding. */
    struct entry *entry = entry_update(ledger, pod);
    entry_seen(ledger, entry);
    entry->watched_version = strtoull(pod->version, NULL, 10);
    plan_review(ledger, entry);
    if (*pod->node_name)
        entry_seen_bound(ledger, entry, pod);
}

void ledger_pod_gone(struct ledger *ledger, const char *uid)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (entry)
        entry_remove(ledger, entry);
    sites_sweep(ledger);
}

void ledger_pods_listing(struct ledger *ledger)
{
    ledger->pod_list++;
    ledger->listing_pods = true;
}

void ledger_pods_listed(struct ledger *ledger)
{
    struct entry **gone = NULL;
    size_t gone_count = 0;
    for (size_t i = 0; i < ledger->pods.capacity; i++) {
        struct entry *entry = ledger->pods.slots[i].pointer;
        if (!entry || entry->seen_in_list == ledger->pod_list)
            continue;
        if (entry->seen_in_list) {
            *APPEND(gone, gone_count) = entry;
            continue;
        }
        /* A stranger is either younger than the list, or came and went while no watch ran. Only asking can tell. */
        entry->missed_by_list = entry->state >= POD_BINDING;
        if (entry->state == POD_BOUND) {
            entry_set_state(ledger, entry, POD_UNCERTAIN);
            entry_enqueue(entry, &ledger->uncertain);
        }
    }
    for (size_t i = 0; i < gone_count; i++)
        entry_remove(ledger, gone[i]);
    free(gone);
    ledger->listing_pods = ledger->loans.swept = false;
}
