#include "ledger/planning.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "ledger/features.h"
#include "ledger/holds.h"
#include "ledger/offers.h"
#include "ledger/reservations.h"

enum {
    OFFER_MS = 5000, /* after which a pod goes the ordinary way, so that changes to the nodes are noticed */
    MOST_LATE = 8,
    PAUSE_MS = 10000,
    MOST_PODS_SKIPPED = 1000,
};

/* The nodes that the scheduler lately offered to a pod, which it would offer to a like one too. */
struct past_offer {
    uint64_t likeness, epoch;
    int64_t until_ms;
    size_t count;
    uint32_t *nodes; /* good until any node changes */
};

/* A pod has a part while it is in either list. */
struct plans {
    struct list upcoming;    /* waiting pods, in the order in which kube-scheduler will take them */
    struct list withdrawing; /* pods with a nomination of ours that no longer holds room */
    uint64_t scheduler_key;
    int lateness; /* nominations lately outrun by the scheduler, less those that it used */
    struct plan_counts counts;
    int64_t paused_until_ms;
    struct past_offer offers[8];
};

/* Puts the pod in the list that its state calls for, behind every pod of its own priority or higher. */
static void file_pod(const struct event *event)
{
    struct plans *plans = event->ledger->parts[PLANNING];
    struct entry *entry = event->entry;
    struct list *list = NULL;
    if (entry->state == POD_WAITING && entry->nomination >= NOMINATION_OURS)
        list = &plans->withdrawing;
    else if (entry->state == POD_WAITING && event->ledger->settings.plan_ahead && entry->listed && entry->needs &&
             !entry->ranked && !entry->parked && !entry->terminating)
        list = &plans->upcoming;
    if (!list)
        part_drop(&entry->parts[PLANNING]);
    if (!list || POD_PART(entry, PLANNING, struct link)->list == list)
        return;
    struct link *ahead = list->first && list->first->entry->priority >= entry->priority ? list->first->prev : NULL;
    while (ahead && ahead->entry->priority < entry->priority)
        ahead = ahead->prev;
    link_move_behind(entry->parts[PLANNING], list, ahead);
}

static int by_priority_then_name(const struct link *first, const struct link *second)
{
    const struct entry *a = first->entry, *b = second->entry;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    return strcmp(a->namespace, b->namespace) ?: strcmp(a->name, b->name);
}

/* A scheduler that starts with pods waiting takes them by name, as it lists them, and not as they arrived. */
static void check_order(const struct event *event)
{
    struct list *upcoming = &((struct plans *)event->ledger->parts[PLANNING])->upcoming;
    const struct link *offered = event->entry->parts[PLANNING];
    if (!offered || offered->list != upcoming || offered == upcoming->first)
        return;
    bool overtook = false, passed = false;
    for (const struct link *other = upcoming->first; other; other = other->next) {
        passed |= other == offered;
        if (other == offered || other->entry->needs->scheduler_key != event->entry->needs->scheduler_key)
            continue;
        if (by_priority_then_name(other, offered) < 0)
            return;
        overtook |= !passed;
    }
    if (overtook)
        DL_SORT(upcoming->first, by_priority_then_name);
}

/* On a small cluster the scheduler is quicker than a nomination, which is then only a wasted write. */
void plan_count_outcome(struct ledger *ledger, bool used, int64_t now_ms)
{
    struct plans *plans = ledger->parts[PLANNING];
    ++*(used ? &plans->counts.used : &plans->counts.late);
    plans->lateness = used ? MAX(plans->lateness - 1, 0) : plans->lateness + 1;
    if (plans->lateness >= MOST_LATE) {
        plans->lateness = 0;
        plans->paused_until_ms = now_ms + PAUSE_MS;
    }
}

struct plan_counts plan_counts(const struct ledger *ledger)
{
    return ((const struct plans *)ledger->parts[PLANNING])->counts;
}

/* The slot of that likeness, or else the oldest. */
static struct past_offer *offer_slot(struct plans *plans, uint64_t likeness)
{
    struct past_offer *oldest = plans->offers;
    for (struct past_offer *offer = plans->offers; offer < plans->offers + ARRAY_LEN(plans->offers); offer++) {
        if (offer->likeness == likeness)
            return offer;
        if (offer->until_ms < oldest->until_ms)
            oldest = offer;
    }
    return oldest;
}

bool plan_from(struct ledger *ledger, const char *uid, const struct decision *decision, int64_t now_ms)
{
    struct plans *plans = ledger->parts[PLANNING];
    const struct entry *entry = entry_find(ledger, uid);
    if (ledger->settings.plan_ahead && decision->count > 1 && entry->state == POD_HELD && entry->needs->likeness) {
        struct past_offer *offer = offer_slot(plans, entry->needs->likeness);
        free(offer->nodes);
        *offer = (struct past_offer){entry->needs->likeness, epoch_now(ledger), now_ms + OFFER_MS, decision->count,
                                     COPY_ARRAY(decision->nodes, decision->count)};
        plans->scheduler_key = entry->needs->scheduler_key;
    }
    return plans->upcoming.first;
}

static struct entry *next_upcoming(const struct plans *plans)
{
    size_t skipped = 0;
    for (struct link *link = plans->upcoming.first; link && skipped++ <= MOST_PODS_SKIPPED; link = link->next)
        if (link->entry->needs->scheduler_key == plans->scheduler_key)
            return link->entry;
    return NULL;
}

/* Holds room for the next pod in the queue and returns it; or NULL. */
static struct entry *plan_next(struct ledger *ledger, struct plans *plans, int64_t now_ms)
{
    bool may_plan = holds_planned(ledger)->count < ledger->settings.plan_ahead && now_ms >= plans->paused_until_ms;
    struct entry *entry = may_plan ? next_upcoming(plans) : NULL;
    if (!entry || !entry->needs->likeness || entry->nomination != NOMINATION_NONE || !entry->version ||
        reservation_exists(entry))
        return NULL;
    struct past_offer *offer = offer_slot(plans, entry->needs->likeness);
    if (offer->likeness != entry->needs->likeness || offer->until_ms <= now_ms ||
        node_changed_since(ledger, NO_NODE, offer->epoch))
        return NULL;

    struct decision decision = {offer->count, offer->nodes, .costs = new_array(offer->count, sizeof *decision.costs)};
    reservations_restore(ledger, now_ms);
    hold_best(ledger, entry, &decision, NO_NODE, HOLD_FOR_PLAN, now_ms);
    free(decision.costs);
    if (entry->state == POD_HELD)
        return entry;
    /* Nothing behind this pod may be planned before the scheduler has dealt with it. */
    for (size_t i = 0; i < ARRAY_LEN(plans->offers); i++)
        plans->offers[i].until_ms = 0;
    return NULL;
}

bool plan_take_task(struct ledger *ledger, int64_t now_ms, struct plan_task *out)
{
    struct plans *plans = ledger->parts[PLANNING];
    struct entry *entry = plans->withdrawing.first ? plans->withdrawing.first->entry : plan_next(ledger, plans, now_ms);
    if (!entry)
        return false;
    *out = (struct plan_task){pod_ref_of(entry), "", entry->nomination};
    if (entry->state == POD_HELD) {
        snprintf(out->node, sizeof out->node, "%s", ledger->cluster.nodes[entry->node].name);
    } else {
        entry->nomination = NOMINATION_FOREIGN; /* hands off until the pod is seen again */
        file_pod(&(struct event){ledger, .entry = entry});
    }
    return true;
}

void plan_task_failed(struct ledger *ledger, const struct plan_task *task, bool outdated)
{
    struct entry *entry = entry_find(ledger, task->pod.uid);
    if (entry && *task->node && hold_reason(entry) == HOLD_FOR_PLAN)
        entry_release(ledger, entry);
    if (entry && !*task->node && !outdated && entry->version && strcmp(entry->version, task->pod.version) == 0) {
        entry->nomination = task->withdrawn;
        file_pod(&(struct event){ledger, .entry = entry});
    }
}

static void end(const struct event *event)
{
    struct plans *plans = event->ledger->parts[PLANNING];
    for (size_t i = 0; i < ARRAY_LEN(plans->offers); i++)
        free(plans->offers[i].nodes);
}

const struct feature planning_feature = {sizeof(struct plans), .on = {[POD_NEWS] = file_pod,
                                                                      [POD_LISTED] = file_pod,
                                                                      [POD_RANKED] = file_pod,
                                                                      [POD_BOOKED] = file_pod,
                                                                      [POD_UNBOOKED] = file_pod,
                                                                      [POD_OFFERED] = check_order,
                                                                      [LEDGER_ENDING] = end}};
