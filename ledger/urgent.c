/* Pods that may preempt, and the room that is kept for them while their victims leave.
 * A reservation is booked on top of those victims, so that their room is never free to others. */
#include <stdlib.h>

#include "ledger/entry.h"

enum {
    SETTLE_MS = 100,           /* for the scheduler's own preemption to show */
    ONE_NODE_SETTLE_MS = 1000, /* a call about one node may be followed by one about all */
    RETRY_MS = 10000,
    DOUBT_MS = 10000,  /* that a reservation stands although its victims are not seen leaving */
    UNUSED_MS = 60000, /* that it stands once its room is free */
};

static void set_list(struct urgency *urgency, struct urgency **list)
{
    if (urgency->list == list)
        return;
    if (urgency->list)
        DL_DELETE(*urgency->list, urgency);
    urgency->list = list;
    if (list)
        DL_APPEND(*list, urgency);
}

static struct urgency *urgency_of(struct entry *entry)
{
    if (!entry->urgency) {
        entry->urgency = NEW(struct urgency);
        entry->urgency->entry = entry;
    }
    return entry->urgency;
}

void urgency_forget(struct entry *entry)
{
    if (!entry->urgency)
        return;
    set_list(entry->urgency, NULL);
    free(entry->urgency->candidates);
    free(entry->urgency);
    entry->urgency = NULL;
}

static bool stands(const struct urgency *urgency)
{
    return urgency && urgency->node_key && !urgency->lapsed;
}

bool ledger_reserves_for(const struct entry *entry)
{
    return stands(entry->urgency);
}

static void refile(struct ledger *ledger, struct urgency *urgency)
{
    bool to_review = stands(urgency) || (urgency->node_key && urgency->ours);
    set_list(urgency, to_review                                          ? &ledger->reserving
                      : urgency->candidates || urgency->wants_loans_back ? &ledger->wanting
                                                                         : NULL);
}

static void unreserve(struct ledger *ledger, struct entry *entry)
{
    if (entry->state != POD_RESERVED)
        return;
    site_vacated(ledger, entry_unbook(ledger, entry));
    entry_enqueue(entry, &ledger->rechecking);
}

static void set_reservation(struct ledger *ledger, struct entry *entry, uint64_t node_key, bool ours)
{
    struct urgency *urgency = urgency_of(entry);
    if (urgency->node_key == node_key && urgency->ours == ours)
        return;
    unreserve(ledger, entry);
    urgency->node_key = node_key;
    urgency->ours = ours;
    urgency->lapsed = urgency->woken = false;
    urgency->doubt_ms = urgency->free_ms = 0;
    refile(ledger, urgency);
}

void urgency_update(struct ledger *ledger, struct entry *entry, const struct pod *pod)
{
    bool ours = *pod->reserved_node;
    const char *node = ours ? pod->reserved_node : pod->nominated_node;
    if (!ours && (pod->nomination == NOMINATION_OURS || !*node))
        node = NULL;
    /* kube-scheduler sees no seat free and holders that it may not evict, so it never asks us about such a pod. */
    const struct demand *demand = entry->demand;
    if (pod->unschedulable && demand && demand->may_preempt && !demand->minds_other_pods && ledger->holder_namespace &&
        demand->request.plugin_ask_count == 1 &&
        demand->request.plugin_asks->resource_key == key_of(WHOLE_GPU_RESOURCE)) {
        urgency_of(entry)->wants_loans_back = true;
        refile(ledger, entry->urgency);
    }
    /* Our own write may not have reached the watch yet. */
    if (entry->urgency && entry->urgency->writing)
        return;
    if (node || entry->urgency)
        set_reservation(ledger, entry, node && !pod->terminating ? key_of(node) : 0, ours);
}

void ledger_reserve(struct ledger *ledger, struct entry *entry, const struct victims *victims, int64_t now_ms)
{
    for (size_t i = 0; i < victims->count; i++)
        ledger_mark(ledger, victims->pods[i]->uid, MARK_DOOMED, now_ms + DOUBT_MS);
    set_reservation(ledger, entry, 0, false);
    set_reservation(ledger, entry, key_of(ledger->cluster.nodes[victims->node].name), true);
    entry->urgency->writing = true;
    reservations_restore(ledger, now_ms);
}

void ledger_reservation_written(struct ledger *ledger, const char *uid, struct pod *reply)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (!entry || !entry->urgency)
        return;
    entry->urgency->writing = false;
    if (reply)
        entry_update(ledger, reply);
    else
        entry->urgency->lapsed = true;
    if (entry->urgency && entry->urgency->lapsed)
        unreserve(ledger, entry);
}

/* Books the pod on its reserved node if it could fit there. Returns whether no further pod would have to leave. */
static bool reserve(struct ledger *ledger, struct entry *entry, int64_t now_ms)
{
    uint32_t node = cluster_find(&ledger->cluster, entry->urgency->node_key);
    AUTO_VICTIMS victims = {0};
    if (node == NO_NODE || !entry->demand || !ledger_victims(ledger, entry, node, NULL, now_ms, &victims))
        return false;
    if (entry->state == POD_WAITING) {
        struct booking booking = fit_booking(&entry->demand->request, &ledger->cluster.nodes[node], &victims.placement);
        entry_book(ledger, entry, node, booking, POD_RESERVED);
    }
    return victims.count == 0;
}

void reservations_restore(struct ledger *ledger, int64_t now_ms)
{
    for (struct urgency *urgency = ledger->reserving; urgency; urgency = urgency->next)
        if (stands(urgency) && urgency->entry->state == POD_WAITING)
            reserve(ledger, urgency->entry, now_ms);
}

/* Sets *since_ms when a condition begins to hold, and says whether it has held for that long. */
static bool has_lasted(int64_t *since_ms, bool holds, int64_t now_ms, int64_t limit_ms)
{
    *since_ms = !holds ? 0 : *since_ms ? *since_ms : MAX(now_ms, 1);
    return holds && now_ms - *since_ms >= limit_ms;
}

enum review ledger_review_reservation(struct ledger *ledger, int64_t now_ms, struct entry **out)
{
    struct urgency *urgency = ledger->reserving;
    if (!urgency || urgency->review_ms > now_ms)
        return REVIEW_NONE_DUE;
    set_list(urgency, NULL);
    urgency->review_ms = now_ms + SETTLE_MS;
    struct entry *entry = *out = urgency->entry;
    enum review review = REVIEW_NOTHING_TO_DO;
    if (stands(urgency) && entry->state <= POD_RESERVED && !urgency->writing) {
        bool sound = reserve(ledger, entry, now_ms);
        bool free =
            entry->state == POD_RESERVED && entry->demand && entry_fits_without_yielders(ledger, entry, entry->node);
        urgency->lapsed = has_lasted(&urgency->doubt_ms, !sound, now_ms, DOUBT_MS) ||
                          has_lasted(&urgency->free_ms, free && urgency->ours, now_ms, UNUSED_MS);
        if (free && !urgency->woken && entry->queue)
            review = REVIEW_WAKE;
        urgency->woken = free;
    }
    if (urgency->lapsed) {
        unreserve(ledger, entry);
        review = urgency->ours ? REVIEW_ERASE : REVIEW_NOTHING_TO_DO;
        urgency->review_ms = now_ms + SETTLE_MS;
    }
    refile(ledger, urgency);
    return review;
}

static void add_candidate(struct urgency *urgency, uint32_t node)
{
    while (urgency->candidate_words <= node / 64)
        (void)APPEND(urgency->candidates, urgency->candidate_words);
    urgency->candidates[node / 64] |= (uint64_t)1 << node % 64;
}

void ledger_preemption_put_off(struct ledger *ledger, const char *uid, const char *node_name, int64_t now_ms)
{
    struct entry *entry = ledger_find(ledger, uid);
    uint32_t node = cluster_find(&ledger->cluster, key_of(node_name));
    if (!ledger_may_preempt(entry) || !entry->demand->request.ask_count || node == NO_NODE)
        return;
    struct urgency *urgency = urgency_of(entry);
    if (!urgency->candidates)
        urgency->due_ms = now_ms + ONE_NODE_SETTLE_MS;
    add_candidate(urgency, node);
    refile(ledger, urgency);
}

void ledger_refused(struct ledger *ledger, struct entry *entry, const struct decision *decision,
                    const struct verdict *verdicts, int64_t now_ms)
{
    if (entry->priority <= ledger->least_priority || !entry->demand->may_preempt || !entry->demand->request.ask_count)
        return;
    struct urgency *urgency = urgency_of(entry);
    int64_t due_ms = now_ms + (decision->count == 1 ? ONE_NODE_SETTLE_MS : SETTLE_MS);
    /* Calls about one node that keep coming must not put it off for ever. */
    bool repeat = urgency->candidates && urgency->offered == 1 && decision->count == 1;
    urgency->due_ms = repeat ? MIN(urgency->due_ms, due_ms) : due_ms;
    urgency->offered = decision->count;
    urgency->woken = false;
    free(urgency->candidates);
    urgency->candidates = NULL;
    urgency->candidate_words = 0;
    for (size_t i = 0; i < decision->count; i++)
        if (refusal_is_about_room(verdicts[i].refusal))
            add_candidate(urgency, decision->nodes[i]);
    refile(ledger, urgency);
}

void urgency_fitted(struct ledger *ledger, struct entry *entry)
{
    if (!entry->urgency)
        return;
    free(entry->urgency->candidates);
    entry->urgency->candidates = NULL;
    entry->urgency->candidate_words = 0;
    refile(ledger, entry->urgency);
}

bool ledger_may_preempt(const struct entry *entry)
{
    return entry && entry->state == POD_WAITING && entry->demand && entry->demand->may_preempt && !entry->terminating &&
           !stands(entry->urgency);
}

struct entry *ledger_take_preemptor(struct ledger *ledger, int64_t now_ms, struct node_list *nodes)
{
    struct urgency *first = NULL;
    for (struct urgency *each = ledger->wanting; each; each = each->next)
        if (each->due_ms <= now_ms && each->entry->parked && each->entry->priority > ledger->least_priority &&
            ledger_may_preempt(each->entry) && (!first || each->entry->priority > first->entry->priority))
            first = each;
    if (!first)
        return NULL;
    first->due_ms = now_ms + RETRY_MS;
    for (size_t node = 0; first->wants_loans_back && node < ledger->site_count; node++)
        if (ledger->sites[node].has_holders)
            *APPEND(nodes->nodes, nodes->count) = node;
    for (size_t node = 0; node < 64 * first->candidate_words; node++)
        if (first->candidates[node / 64] >> node % 64 & 1)
            *APPEND(nodes->nodes, nodes->count) = node;
    return first->entry;
}

static void give_way(struct ledger *ledger, struct entry *other, const struct entry *entry)
{
    if (entry_yields_to(other, entry))
        site_vacated(ledger, entry_unbook(ledger, other));
}

static bool is_offered(const struct decision *decision, uint32_t node)
{
    for (size_t i = 0; i < decision->count; i++)
        if (decision->nodes[i] == node)
            return true;
    return false;
}

static bool is_in_the_way(struct ledger *ledger, const struct entry *other, struct entry *entry,
                          const struct decision *decision)
{
    return entry_yields_to(other, entry) && entry_fits_without_yielders(ledger, entry, other->node) &&
           is_offered(decision, other->node);
}

bool entry_make_way(struct ledger *ledger, struct entry *entry, const struct decision *decision)
{
    bool plans = false, reservations = false;
    for (struct entry *held = ledger->held; held && ledger->plans.count && !plans; held = held->in_queue.next)
        plans = is_in_the_way(ledger, held, entry, decision);
    for (struct entry *held = ledger->held, *next; held && plans; held = next) {
        next = held->in_queue.next;
        give_way(ledger, held, entry);
    }
    for (struct urgency *each = ledger->reserving; each; each = each->next) {
        if (is_in_the_way(ledger, each->entry, entry, decision)) {
            give_way(ledger, each->entry, entry);
            entry_enqueue(each->entry, &ledger->refused);
            reservations = true;
        }
    }
    return plans || reservations;
}
