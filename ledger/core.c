#include "ledger/core.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "scoring/model/scratch.h"

void link_move(struct link *link, struct list *list)
{
    if (link->list) {
        DL_DELETE(link->list->first, link);
        link->list->count--;
    }
    link->list = list;
    if (list) {
        DL_APPEND(list->first, link);
        list->count++;
    }
}

void link_move_behind(struct link *link, struct list *list, struct link *ahead)
{
    link_move(link, NULL);
    DL_APPEND_ELEM(list->first, ahead, link);
    link->list = list;
    list->count++;
}

void *part_make(struct link **slot, size_t bytes, struct link owner)
{
    if (!*slot) {
        *slot = new_array(1, bytes);
        **slot = owner;
    }
    return *slot;
}

void part_drop(struct link **slot)
{
    if (!*slot)
        return;
    link_move(*slot, NULL);
    free(*slot);
    *slot = NULL;
}

void tell(enum event_kind kind, struct event event)
{
    for (unsigned left = event.ledger->listeners[kind]; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        const struct feature *feature = event.ledger->features[i];
        if (event.entry && feature->pod_part_ends[kind])
            part_drop(&event.entry->parts[i]);
        if (feature->on[kind])
            feature->on[kind](&event);
    }
}

struct entry *entry_by_key(const struct ledger *ledger, uint64_t key)
{
    const struct key_slot *slot = key_map_find(&ledger->pods, key);
    return slot ? slot->pointer : NULL;
}

struct entry *entry_find(const struct ledger *ledger, const char *uid)
{
    return entry_by_key(ledger, key_of(uid));
}

struct entry *entry_add(struct ledger *ledger, const struct pod *pod)
{
    size_t uid_size = strlen(pod->uid) + 1, namespace_size = strlen(pod->namespace) + 1;
    size_t name_size = strlen(pod->name) + 1;
    struct entry *entry = new_array(1, sizeof *entry + uid_size + namespace_size + name_size);
    memcpy(entry->uid, pod->uid, uid_size);
    entry->namespace = memcpy(entry->uid + uid_size, pod->namespace, namespace_size);
    entry->name = memcpy(entry->uid + uid_size + namespace_size, pod->name, name_size);
    entry->key = key_of(pod->uid);
    entry->node = NO_NODE;
    key_map_add(&ledger->pods, entry->key)->pointer = entry;
    DL_APPEND(ledger->waiting, entry);
    struct policy *policy = ledger->settings.policy;
    if (pod->needs)
        recent_requests_add(&ledger->recent_requests, &pod->needs->request);
    if (policy->observe && pod->needs && !pod->booking.holder_key) {
        pod->needs->request.models = models_matching(&ledger->cluster.catalog.models, pod->needs->models);
        policy->observe(policy, &pod->needs->request);
    }
    return entry;
}

void entry_placed(struct ledger *ledger, struct entry *entry)
{
    needs_destroy(entry->needs);
    free(entry->version);
    entry->needs = NULL;
    entry->version = NULL;
    tell(POD_PLACED, (struct event){ledger, .entry = entry});
}

void entry_remove(struct ledger *ledger, struct entry *entry)
{
    struct policy *policy = ledger->settings.policy;
    if (entry->state == POD_BOUND && entry->booking.item_count && !entry->booking.holder_key && policy->depart)
        policy->depart(policy);
    tell(POD_LEAVING, (struct event){ledger, entry, .node = entry->node});
    entry_release(ledger, entry);
    DL_DELETE(ledger->waiting, entry);
    key_map_remove(&ledger->pods, entry->key);
    entry_free(ledger, entry);
}

void entry_free(struct ledger *ledger, struct entry *entry)
{
    entry_placed(ledger, entry);
    for (size_t i = 0; i < MAX_FEATURES; i++)
        part_drop(&entry->parts[i]);
    booking_free(&entry->booking);
    free(entry->traits);
    free(entry->problem);
    free(entry);
}

struct pod_ref pod_ref_of(const struct entry *entry)
{
    struct pod_ref ref;
    ref.priority = entry->priority;
    snprintf(ref.uid, sizeof ref.uid, "%s", entry->uid);
    snprintf(ref.namespace, sizeof ref.namespace, "%s", entry->namespace);
    snprintf(ref.name, sizeof ref.name, "%s", entry->name);
    snprintf(ref.version, sizeof ref.version, "%s", entry->version ? entry->version : "");
    return ref;
}

int entry_check_name(const struct entry *entry, const char *namespace, const char *name, struct error *err)
{
    if (strcmp(entry->name, name) != 0 || strcmp(entry->namespace, namespace) != 0)
        return error_set(err, "this UID belongs to %s/%s", entry->namespace, entry->name);
    return 0;
}

struct query entry_query(const struct ledger *ledger, struct entry *entry)
{
    struct needs *needs = entry->needs;
    needs->request.models = models_matching(&ledger->cluster.catalog.models, needs->models);
    const struct policy *policy = needs->spread ? &policy_spread : ledger->settings.policy;
    return (struct query){policy, &needs->request, policy->reads_tenants ? entry->owner_key : 0};
}

void entry_book(struct ledger *ledger, struct entry *entry, uint32_t node, struct booking booking, enum pod_state state)
{
    entry->state = state;
    entry->node = node;
    entry->booking = booking;
    entry->booking.tentative = !state_is_committed(state) || !ledger->settings.holder_namespace;
    DL_DELETE(ledger->waiting, entry);
    DL_APPEND(ledger->nodes[node].pods, entry);
    node_book(&ledger->cluster.nodes[node], &entry->booking);
    cluster_changed(&ledger->cluster, node);
    tell(POD_BOOKED, (struct event){ledger, entry, .node = node});
    tell(NODE_CHANGED, (struct event){ledger, .node = node});
}

uint32_t entry_unbook(struct ledger *ledger, struct entry *entry)
{
    uint32_t node = entry->node;
    if (node != NO_NODE) {
        DL_DELETE(ledger->nodes[node].pods, entry);
        DL_APPEND(ledger->waiting, entry);
        booking_free(&entry->booking);
        entry->state = POD_WAITING;
        entry->node = NO_NODE;
        node_recount(ledger, node);
    }
    tell(POD_UNBOOKED, (struct event){ledger, entry, .node = node});
    return node;
}

void entry_release(struct ledger *ledger, struct entry *entry)
{
    node_gained(ledger, entry_unbook(ledger, entry));
}

void entry_set_state(struct ledger *ledger, struct entry *entry, enum pod_state state)
{
    entry->state = state;
    cluster_changed(&ledger->cluster, entry->node);
}

uint64_t entry_place(const struct entry *entry)
{
    uint64_t place = entry->node;
    for (size_t i = 0; i < entry->booking.item_count; i++)
        place += entry->booking.items[i].key * (2 * (uint64_t)entry->booking.items[i].amount.memory_mib + 1);
    return place;
}

uint32_t node_add(struct ledger *ledger, const char *name)
{
    size_t count = ledger->cluster.node_count;
    uint32_t node = cluster_add(&ledger->cluster, name);
    if (node == count)
        (void)APPEND(ledger->nodes, count);
    return node;
}

void node_set(struct ledger *ledger, uint32_t node, struct inventory *inventory)
{
    const struct inventory *old = ledger->cluster.nodes[node].inventory;
    if (old && inventory && inventory_equal(old, inventory)) {
        inventory_destroy(inventory);
        return;
    }
    ledger->foreign_count += (inventory && inventory->foreign) - (old && old->foreign);
    if (!old || !inventory || old->traits_key != inventory->traits_key)
        tell(NODE_REPLACED, (struct event){ledger, .node = node});
    node_set_inventory(&ledger->cluster.nodes[node], inventory, &ledger->cluster.catalog);
    node_recount(ledger, node);
    node_gained(ledger, node);
    tell(NODE_DESCRIBED, (struct event){ledger, .node = node});
}

void node_rebook(const struct ledger *ledger, uint32_t node, struct node *onto,
                 bool (*stays)(struct entry *entry, void *context), void *context)
{
    node_clear(onto);
    for (struct entry *entry = ledger->nodes[node].pods; entry; entry = entry->next) {
        if (!stays)
            node_book(onto, &entry->booking);
        else if (stays(entry, context))
            node_book_on_trial(onto, entry->booking);
    }
}

void node_recount(struct ledger *ledger, uint32_t node)
{
    node_rebook(ledger, node, &ledger->cluster.nodes[node], NULL, NULL);
    cluster_changed(&ledger->cluster, node);
    tell(NODE_CHANGED, (struct event){ledger, .node = node});
}

void node_gained(struct ledger *ledger, uint32_t node)
{
    if (node != NO_NODE && ledger->cluster.nodes[node].inventory)
        tell(NODE_GAINED, (struct event){ledger, .node = node});
    else if (node != NO_NODE)
        *APPEND(ledger->orphans, ledger->orphan_count) = node;
}

void nodes_sweep(struct ledger *ledger)
{
    while (ledger->orphan_count) {
        uint32_t index = ledger->orphans[--ledger->orphan_count];
        const struct node *node = &ledger->cluster.nodes[index];
        if (!node->name || node->inventory || ledger->nodes[index].pods)
            continue;
        cluster_remove(&ledger->cluster, index);
        ledger->nodes[index].generation++;
        for (size_t i = 0; i < MAX_FEATURES; i++)
            part_drop(&ledger->nodes[index].parts[i]);
    }
}
