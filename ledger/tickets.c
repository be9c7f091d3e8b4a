#include "ledger/tickets.h"

#include <stdio.h>

#include "ledger/features.h"
#include "ledger/news.h"
#include "ledger/waking.h"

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
    return POD_PART(entry, TICKETS, struct attempt);
}

static struct ticket issue_ticket(struct ledger *ledger, struct entry *entry)
{
    struct attempt *attempt = attempt_of(entry);
    attempt->ticket.key = entry->key;
    attempt->ticket.number = ++((struct attempts *)ledger->parts[TICKETS])->tickets;
    attempt->missed = false;
    return attempt->ticket;
}

struct ticket ticket_book(struct ledger *ledger, struct entry *entry, uint32_t node, struct booking booking)
{
    entry_book(ledger, entry, node, booking, POD_BINDING);
    struct ticket *ticket = &attempt_of(entry)->ticket;
    snprintf(ticket->version, sizeof ticket->version, "%s", entry->version ?: "");
    return issue_ticket(ledger, entry);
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
        link_move(&attempt_of(entry)->link, &((struct attempts *)ledger->parts[TICKETS])->uncertain);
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
    struct link *link = ((struct attempts *)ledger->parts[TICKETS])->uncertain.first;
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
    if (event->entry->parts[TICKETS])
        attempt_of(event->entry)->missed = false;
}

const struct feature tickets_feature = {sizeof(struct attempts),
                                        .on = {[POD_MISSED] = doubt, [POD_LISTED] = stop_doubting},
                                        .pod_part_ends = {[POD_UNBOOKED] = true, [POD_PLACED] = true}};
