#include "ledger/dra.h"

#include <stdlib.h>
#include <utlist.h>

#include "ledger/features.h"

enum {
    /* A driver that restarts withdraws its slices meanwhile. */
    LINGER_MS = 10 * 60 * 1000
};

struct dra_object {
    uint64_t key;
    struct dra_node *node;
    uint32_t list_number;
    struct dra_facts facts;
    struct dra_object *prev, *next;
};

/* It is kept by name, since the objects can come before the Node and outlast it. */
struct dra_node {
    struct link link; /* among the lingering, while it has no objects */
    int64_t until_ms; /* of that; 0 until the time is next told */
    uint64_t key;
    struct dra_object *objects;
    struct inventory *described; /* what the Node itself says; or NULL */
};

struct dra {
    struct key_map objects[DRA_KINDS], nodes;
    uint32_t lists[DRA_KINDS];
    struct list lingering;
};

static void *find(const struct key_map *map, uint64_t key)
{
    const struct key_slot *slot = key_map_find(map, key);
    return slot ? slot->pointer : NULL;
}

static struct inventory *inventory_of(const struct dra_node *node)
{
    if (!node->described)
        return NULL;
    struct dra_facts all = {0};
    for (const struct dra_object *object = node->objects; object; object = object->next) {
        for (size_t i = 0; i < object->facts.device_count; i++)
            *APPEND(all.devices, all.device_count) = object->facts.devices[i];
        for (size_t i = 0; i < object->facts.use_count; i++)
            *APPEND(all.uses, all.use_count) = object->facts.uses[i];
    }
    struct inventory *inventory = dra_inventory(node->described, &all);
    dra_facts_free(&all);
    return inventory;
}

struct inventory *dra_overlay(struct ledger *ledger, uint32_t index, struct inventory *described)
{
    struct dra *dra = ledger->parts[DRA];
    struct dra_node *node = find(&dra->nodes, key_of(ledger->cluster.nodes[index].name));
    if (!node)
        return described;
    inventory_destroy(node->described);
    node->described = described;
    return inventory_of(node);
}

static struct dra_node *node_named(struct ledger *ledger, const char *name)
{
    struct key_slot *slot = key_map_add(&((struct dra *)ledger->parts[DRA])->nodes, key_of(name));
    if (slot->pointer)
        return slot->pointer;
    struct dra_node *node = slot->pointer = NEW(struct dra_node);
    uint32_t index = cluster_find(&ledger->cluster, node->key = slot->key);
    node->described = index == NO_NODE ? NULL : inventory_share(ledger->cluster.nodes[index].inventory);
    return node;
}

/* Accepts NULL. */
static void renew(struct ledger *ledger, struct dra_node *node)
{
    if (!node)
        return;
    node->until_ms = 0;
    link_move(&node->link, node->objects ? NULL : &((struct dra *)ledger->parts[DRA])->lingering);
    if (node->described)
        node_set(ledger, cluster_find(&ledger->cluster, node->key), inventory_of(node));
}

static void reopen_nodes(const struct event *event)
{
    struct dra *dra = event->ledger->parts[DRA];
    struct link *first = dra->lingering.first;
    for (struct link *link = first ? first->prev : NULL; link && !((struct dra_node *)link)->until_ms;
         link = link->prev)
        ((struct dra_node *)link)->until_ms = event->now_ms + LINGER_MS;
    for (struct dra_node *node; (node = (struct dra_node *)dra->lingering.first) && node->until_ms <= event->now_ms;) {
        link_move(&node->link, NULL);
        key_map_remove(&dra->nodes, node->key);
        if (node->described)
            node_set(event->ledger, cluster_find(&event->ledger->cluster, node->key), node->described);
        free(node);
    }
}

/* Gives the node that it was on, or NULL. */
static struct dra_node *forget(struct key_map *objects, uint64_t key)
{
    struct dra_object *object = find(objects, key);
    if (!object)
        return NULL;
    struct dra_node *node = object->node;
    DL_DELETE(node->objects, object);
    key_map_remove(objects, key);
    dra_facts_free(&object->facts);
    free(object);
    return node;
}

void dra_seen(struct ledger *ledger, enum dra_kind kind, uint64_t key, const char *node_name, struct dra_facts facts)
{
    struct dra *dra = ledger->parts[DRA];
    struct dra_node *before = forget(&dra->objects[kind], key), *after = NULL;
    if (*node_name && (facts.device_count || facts.use_count)) {
        struct dra_object *object = key_map_add(&dra->objects[kind], key)->pointer = NEW(struct dra_object);
        after = node_named(ledger, node_name);
        *object = (struct dra_object){key, after, dra->lists[kind], .facts = facts};
        DL_APPEND(after->objects, object);
    } else {
        dra_facts_free(&facts);
    }
    renew(ledger, after);
    renew(ledger, before == after ? NULL : before);
}

void dra_listing(struct ledger *ledger, enum dra_kind kind)
{
    ((struct dra *)ledger->parts[DRA])->lists[kind]++;
}

void dra_listed(struct ledger *ledger, enum dra_kind kind)
{
    struct dra *dra = ledger->parts[DRA];
    uint64_t *gone = NULL;
    size_t gone_count = 0;
    for (size_t i = 0; i < dra->objects[kind].capacity; i++) {
        const struct dra_object *object = dra->objects[kind].slots[i].pointer;
        if (object && object->list_number != dra->lists[kind])
            *APPEND(gone, gone_count) = object->key;
    }
    for (size_t i = 0; i < gone_count; i++)
        renew(ledger, forget(&dra->objects[kind], gone[i]));
    free(gone);
}

bool dra_has_nodes(const struct ledger *ledger)
{
    return ((const struct dra *)ledger->parts[DRA])->nodes.count > 0;
}

void dra_show_booking(const struct ledger *ledger, const struct entry *entry, struct booking *copy)
{
    const struct node *node = entry->node == NO_NODE ? NULL : &ledger->cluster.nodes[entry->node];
    if (!node || node->own_closed != REFUSAL_DRA)
        return;
    struct booking_item item = {.key = key_of(DRA_DRIVER)};
    uint64_t pod_key = pod_name_key(entry->namespace, entry->name);
    for (size_t i = 0; i < node->inventory->holding_count; i++)
        item.seats += node->inventory->holdings[i].pod_key == pod_key;
    if (!item.seats)
        return;
    struct booking shown = *copy;
    shown.items = NULL;
    shown.item_count = 0;
    for (size_t i = 0; i < copy->item_count; i++)
        if (!copy->items[i].seats)
            *APPEND(shown.items, shown.item_count) = copy->items[i];
    *APPEND(shown.items, shown.item_count) = item;
    free(copy->items);
    *copy = shown;
}

static void end(const struct event *event)
{
    struct dra *dra = event->ledger->parts[DRA];
    for (size_t i = 0; i < dra->nodes.capacity; i++) {
        struct dra_node *node = dra->nodes.slots[i].pointer;
        if (!node)
            continue;
        for (struct dra_object *object = node->objects, *next; object; object = next) {
            next = object->next;
            dra_facts_free(&object->facts);
            free(object);
        }
        inventory_destroy(node->described);
        free(node);
    }
    key_map_free(&dra->nodes);
    for (size_t kind = 0; kind < DRA_KINDS; kind++)
        key_map_free(&dra->objects[kind]);
}

const struct feature dra_feature = {sizeof(struct dra), .on = {[TIME_PASSED] = reopen_nodes, [LEDGER_ENDING] = end}};
