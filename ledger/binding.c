#include "ledger/binding.h"

#include <stdio.h>
#include <stdlib.h>

#include "ledger/features.h"
#include "ledger/holds.h"
#include "ledger/news.h"
#include "ledger/reservations.h"
#include "ledger/waking.h"
#include "scoring/model/loans.h"
#include "scoring/model/scratch.h"

/* A pod's latest Binding, until the cluster shows the pod bound. */
struct attempt {
    struct link link; /* among the uncertain, until it is taken to be looked into */
    struct ticket ticket;
    bool missed; /* a list without the pod has come since the ticket was issued */
};

struct attempts {
    struct list uncertain;
    uint64_t tickets;
};

static struct attempt *attempt_of(struct entry *entry)
{
    return POD_PART(entry, BINDING, struct attempt);
}

static struct ticket issue_ticket(struct ledger *ledger, struct entry *entry)
{
    struct attempt *attempt = attempt_of(entry);
    attempt->ticket.key = entry->key;
    attempt->ticket.number = ++((struct attempts *)ledger->parts[BINDING])->tickets;
    attempt->missed = false;
    return attempt->ticket;
}

struct ticket binding_book(struct ledger *ledger, struct entry *entry, uint32_t node, struct booking booking)
{
    entry_book(ledger, entry, node, booking, POD_BINDING);
    struct ticket *ticket = &attempt_of(entry)->ticket;
    snprintf(ticket->version, sizeof ticket->version, "%s", entry->version ?: "");
    return issue_ticket(ledger, entry);
}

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
    out->ticket = binding_book(ledger, entry, index, booking);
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

/* NULL if the watch has settled the matter first. */
static struct entry *awaiting(const struct ledger *ledger, const struct ticket *ticket)
{
    struct entry *entry = entry_by_key(ledger, ticket->key);
    bool open = entry && (entry->state == POD_BINDING || entry->state == POD_UNCERTAIN);
    return open && attempt_of(entry)->ticket.number == ticket->number ? entry : NULL;
}

static void settle(struct ledger *ledger, struct entry *entry, bool uncertain)
{
    entry_set_state(ledger, entry, uncertain ? POD_UNCERTAIN : POD_BOUND);
    if (uncertain)
        link_move(&attempt_of(entry)->link, &((struct attempts *)ledger->parts[BINDING])->uncertain);
}

void ledger_bind_end(struct ledger *ledger, const struct ticket *ticket, enum outcome outcome)
{
    struct entry *entry = awaiting(ledger, ticket);
    if (!entry)
        return;
    switch (outcome) {
    case OUTCOME_LANDED:
        settle(ledger, entry, attempt_of(entry)->missed);
        break;
    case OUTCOME_NEVER:
        entry_release(ledger, entry);
        if (refusal_noted(entry).owed_wake)
            waking_enlist(ledger, entry, true);
        break;
    case OUTCOME_UNSURE:
        attempt_of(entry)->ticket = *ticket;
        settle(ledger, entry, true);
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
    bool missed = attempt_of(entry)->missed;
    entry_seen_bound(ledger, entry_update(ledger, pod), pod);
    settle(ledger, entry, missed);
}

void ledger_bind_in_memory(struct ledger *ledger, const struct ticket *ticket)
{
    struct entry *entry = awaiting(ledger, ticket);
    if (!entry)
        return;
    entry_listed(ledger, entry);
    entry_placed(ledger, entry);
    settle(ledger, entry, false);
}

bool ledger_take_uncertain(struct ledger *ledger, struct ticket *ticket, struct pod_ref *pod)
{
    struct link *link = ((struct attempts *)ledger->parts[BINDING])->uncertain.first;
    if (!link)
        return false;
    link_move(link, NULL);
    *ticket = issue_ticket(ledger, link->entry);
    *pod = pod_ref_of(link->entry);
    return true;
}

/* The pod is either younger than the list, or came and went while no watch ran. Only asking can tell. */
static void doubt(const struct event *event)
{
    if (event->entry->state == POD_BOUND)
        settle(event->ledger, event->entry, true);
    if (state_is_committed(event->entry->state))
        attempt_of(event->entry)->missed = true;
}

static void stop_doubting(const struct event *event)
{
    if (event->entry->parts[BINDING])
        attempt_of(event->entry)->missed = false;
}

const struct feature binding_feature = {sizeof(struct attempts),
                                        .on = {[POD_MISSED] = doubt, [POD_LISTED] = stop_doubting},
                                        .pod_part_ends = {[POD_UNBOOKED] = true, [POD_PLACED] = true}};
