/* Books a pod for its Binding, and keeps or frees the room by what becomes of that. */
#include <stdio.h>
#include <stdlib.h>

#include "api/pod/record.h"
#include "ledger/entry.h"
#include "ledger/reservations.h"
#include "report/reasons.h"
#include "scoring/model/loans.h"
#include "scoring/model/scratch.h"

static void issue_ticket(struct ledger *ledger, struct entry *entry, struct ticket *ticket)
{
    entry->ticket = ++ledger->tickets;
    entry->missed_by_list = false;
    *ticket = (struct ticket){.key = entry->key, .number = entry->ticket};
    snprintf(ticket->version, sizeof ticket->version, "%s", entry->version ? entry->version : "");
}

static int book(struct ledger *ledger, struct entry *entry, const struct bind_order *order, uint32_t index,
                json_t **annotations, struct error *err)
{
    const struct node *node = &ledger->cluster.nodes[index];
    struct query query = ledger_query(ledger, entry);
    struct scratch trial;
    scratch_copy(&trial, node);
    trial.node.tenants = node->tenants;
    trial.node.tenant_count = node->tenant_count;
    if (order->host_checked) {
        trial.node.free_cpu_milli = MAX(node->free_cpu_milli, query.request->cpu_milli);
        trial.node.free_memory_bytes = MAX(node->free_memory_bytes, query.request->memory_bytes);
    }
    struct placement placement, on_open_cards;
    if (!fit_place(&query, &trial.node, &placement))
        return error_set(err, "the pod does not fit on %s: %s", order->node,
                         reason_text(fit_explain(&query, &trial.node)).text);
    if (node->lends && ledger->holder_namespace && query.request->container_count) {
        loans_keep_open_only(&trial.node);
        if (!fit_place(&query, &trial.node, &on_open_cards)) {
            entry_hold(ledger, entry, index, &placement, order->now_ms);
            entry->awaits_card = true;
            return BIND_AWAITS_CARD;
        }
        placement = on_open_cards;
    }
    if (annotations)
        *annotations = record_encode(entry->needs, node, &placement, order->device_prefix);
    struct booking booking = fit_booking(query.request, node, &placement);
    booking.owner_key = entry->owner_key;
    entry_book(ledger, entry, index, booking, POD_BINDING);
    return BIND_BEGUN;
}

int ledger_bind_begin(struct ledger *ledger, const struct bind_order *order, struct ticket *ticket,
                      json_t **annotations, struct error *err)
{
    struct entry *entry = ledger_find(ledger, order->uid);
    if (!entry)
        return error_set(err, "no pod with this PodUID is known; it must pass through filter first");
    if (entry_check_name(entry, order->namespace, order->name, err) < 0)
        return -1;
    if (entry->state == POD_BOUND) {
        const char *node = ledger->cluster.nodes[entry->node].name;
        return strcmp(node, order->node) == 0 ? BIND_REPEATED : error_set(err, "the pod is already bound to %s", node);
    }
    if (entry->state > POD_HELD)
        return error_set(err, "an earlier bind of this pod is not settled yet");
    if (!entry->needs)
        return error_set(err, "%s", entry->problem ? entry->problem : "the pod already has a node");

    reservations_restore(ledger, order->now_ms);
    uint64_t place = entry_place(entry);
    uint32_t node = site_add(ledger, order->node), before = entry_unbook(ledger, entry);
    int result = book(ledger, entry, order, node, annotations, err);
    if (before != node || (result > 0 && place != entry_place(entry)))
        site_vacated(ledger, before);
    if (result == BIND_BEGUN)
        issue_ticket(ledger, entry, ticket);
    else if (result < 0 && (before == node || !ledger->cluster.nodes[node].inventory))
        site_vacated(ledger, node);
    return result;
}

/* NULL if the watch has settled the matter first. */
static struct entry *awaiting(const struct ledger *ledger, const struct ticket *ticket)
{
    const struct key_slot *slot = key_map_find(&ledger->pods, ticket->key);
    struct entry *entry = slot ? slot->pointer : NULL;
    bool open = entry && (entry->state == POD_BINDING || entry->state == POD_UNCERTAIN);
    return open && entry->ticket == ticket->number ? entry : NULL;
}

static void make_uncertain(struct ledger *ledger, struct entry *entry)
{
    entry_set_state(ledger, entry, POD_UNCERTAIN);
    entry_enqueue(entry, &ledger->uncertain);
}

static void make_bound(struct ledger *ledger, struct entry *entry)
{
    entry_set_state(ledger, entry, POD_BOUND);
    if (entry->missed_by_list)
        make_uncertain(ledger, entry);
}

void ledger_bind_end(struct ledger *ledger, const struct ticket *ticket, enum outcome outcome)
{
    struct entry *entry = awaiting(ledger, ticket);
    if (!entry)
        return;
    switch (outcome) {
    case OUTCOME_LANDED:
        make_bound(ledger, entry);
        break;
    case OUTCOME_NEVER:
        site_vacated(ledger, entry_unbook(ledger, entry));
        entry_enqueue(entry, entry->owed_wake ? &ledger->rechecking : NULL);
        break;
    case OUTCOME_UNSURE:
        free(entry->version);
        entry->version = must(strdup(ticket->version));
        make_uncertain(ledger, entry);
        break;
    case OUTCOME_POD_GONE:
        entry_remove(ledger, entry);
        break;
    }
}

void ledger_bind_found(struct ledger *ledger, const struct ticket *ticket, struct pod *pod)
{
    struct entry *entry = awaiting(ledger, ticket);
    if (!entry)
        return;
    entry_seen_bound(ledger, entry, pod);
    make_bound(ledger, entry);
}

void ledger_bind_in_memory(struct ledger *ledger, const struct ticket *ticket)
{
    struct entry *entry = awaiting(ledger, ticket);
    if (!entry)
        return;
    entry_seen(ledger, entry);
    entry_forget_needs(ledger, entry);
    make_bound(ledger, entry);
}

uint32_t ledger_place(struct ledger *ledger, struct pod *pod, struct decision *decision, json_t **annotations)
{
    struct entry *entry = ledger_pod_offered(ledger, pod, 0);
    ledger_decide(ledger, entry, decision, 0);
    struct bind_order order = {.uid = pod->uid, .namespace = pod->namespace, .name = pod->name, .device_prefix = ""};
    order.node = entry->state == POD_HELD ? ledger->cluster.nodes[entry->node].name : NULL;
    struct ticket ticket;
    struct error unused;
    if (!order.node || ledger_bind_begin(ledger, &order, &ticket, annotations, &unused) != BIND_BEGUN) {
        entry_remove(ledger, entry);
        return NO_NODE;
    }
    ledger_bind_in_memory(ledger, &ticket);
    return entry->node;
}

struct entry *ledger_take_uncertain(struct ledger *ledger, struct ticket *ticket)
{
    struct entry *entry = ledger->uncertain;
    if (entry) {
        entry_enqueue(entry, NULL);
        issue_ticket(ledger, entry, ticket);
    }
    return entry;
}
