#include "ledger/binding.h"

#include <stdlib.h>

#include "ledger/holds.h"
#include "ledger/news.h"
#include "ledger/reservations.h"
#include "scoring/model/loans.h"
#include "scoring/model/scratch.h"

void allocation_destroy(struct allocation *allocation)
{
    if (!allocation)
        return;
    needs_destroy(allocation->needs);
    node_free(&allocation->node);
    free(allocation);
}

static int book(struct ledger *ledger, struct entry *entry, const struct bind_order *order, uint32_t index,
                struct bind_start *out)
{
    const struct node *node = &ledger->cluster.nodes[index];
    struct query query = entry_query(ledger, entry);
    struct scratch trial;
    scratch_copy(&trial, node);
    trial.node.tenants = node->tenants;
    trial.node.tenant_count = node->tenant_count;
    if (order->host_checked) {
        trial.node.free_cpu_milli = MAX(node->free_cpu_milli, query.request->cpu_milli);
        trial.node.free_memory_bytes = MAX(node->free_memory_bytes, query.request->memory_bytes);
    }
    struct placement placement, on_open_cards;
    if (!fit_place(&query, &trial.node, &placement)) {
        out->refusal = fit_explain(&query, &trial.node);
        return BIND_NO_ROOM;
    }
    if (node->lends && ledger->settings.holder_namespace && query.request->container_count) {
        loans_keep_open_only(&trial.node);
        if (!fit_place(&query, &trial.node, &on_open_cards)) {
            hold_make(ledger, entry, index, &placement, HOLD_FOR_CARD, order->now_ms);
            return BIND_AWAITS_CARD;
        }
        placement = on_open_cards;
    }
    if (order->wants_allocation) {
        out->allocation = NEW(struct allocation);
        *out->allocation = (struct allocation){pod_ref_of(entry), needs_copy(entry->needs), node_copy(node), placement};
    }
    struct booking booking = fit_booking(query.request, node, &placement);
    booking.owner_key = entry->owner_key;
    out->ticket = ticket_book(ledger, entry, index, booking);
    return BIND_BEGUN;
}

int ledger_bind_begin(struct ledger *ledger, const struct bind_order *order, struct bind_start *out, struct error *err)
{
    *out = (struct bind_start){0};
    time_passed(ledger, order->now_ms);
    struct entry *entry = entry_find(ledger, order->uid);
    if (!entry)
        return error_set(err, "no pod with this PodUID is known; it must pass through filter first");
    if (entry_check_name(entry, order->namespace, order->name, err) < 0)
        return -1;
    if (entry->state == POD_BOUND) {
        const char *node = ledger->cluster.nodes[entry->node].name;
        return strcmp(node, order->node) == 0 ? BIND_REPEATED : error_set(err, "the pod is already bound to %s", node);
    }
    if (state_is_committed(entry->state))
        return error_set(err, "an earlier bind of this pod is not settled yet");
    if (!entry->needs)
        return error_set(err, "%s", entry->problem ? entry->problem : "the pod already has a node");

    reservations_restore(ledger, order->now_ms);
    uint64_t place = entry_place(entry);
    uint32_t node = node_add(ledger, order->node), before = entry_unbook(ledger, entry);
    int result = book(ledger, entry, order, node, out);
    if (before != node || place != entry_place(entry))
        node_gained(ledger, before);
    if (!ledger->cluster.nodes[node].inventory)
        node_gained(ledger, node); /* so that it is forgotten again */
    return result;
}
