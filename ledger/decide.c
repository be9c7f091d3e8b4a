#include "ledger/decide.h"

#include "ledger/holds.h"
#include "ledger/news.h"
#include "ledger/planning.h"
#include "ledger/preemptors.h"
#include "ledger/reservations.h"
#include "ledger/waking.h"

static void place_waiting(struct ledger *ledger, struct entry *entry, struct decision *decision, uint32_t favourite,
                          int64_t now_ms)
{
    hold_best(ledger, entry, decision, favourite, HOLD_FOR_BIND, now_ms);
    if (decision->best == decision->count && entry_make_way(ledger, entry, decision))
        hold_best(ledger, entry, decision, NO_NODE, HOLD_FOR_BIND, now_ms);
    if (decision->best == decision->count) {
        waking_enlist(ledger, entry, false);
        preemptor_refused(ledger, entry, decision, now_ms);
    } else {
        preemptor_forget(entry);
        reservation_tried(entry, true);
    }
    reservations_restore(ledger, now_ms);
}

int ledger_decide(struct ledger *ledger, struct pod *pod, struct decision *decision, int64_t now_ms, struct error *err)
{
    struct entry *entry = entry_find(ledger, pod->uid);
    if (entry && entry_check_name(entry, pod->namespace, pod->name, err) < 0)
        return -1;
    entry = entry_offered(ledger, pod, now_ms);
    /* That may have forgotten a node that is gone. */
    for (size_t i = 0; ledger->cluster.spare_count && i < decision->count; i++)
        if (decision->nodes[i] != NO_NODE && !ledger->cluster.nodes[decision->nodes[i]].name)
            decision->nodes[i] = NO_NODE;
    if (hold_reason(entry) == HOLD_FOR_PLAN)
        plan_count_outcome(ledger, decision->count == 1, now_ms);
    reservations_restore(ledger, now_ms);
    uint64_t place = entry_place(entry);
    /* A holder is starting for it there, and any other node would have to start one too. */
    bool stays = hold_reason(entry) == HOLD_FOR_CARD && !ledger->cluster.nodes[entry->node].lending_faults;
    uint32_t before = state_is_committed(entry->state) ? entry->node : entry_unbook(ledger, entry);
    if (entry->state == POD_WAITING && entry->needs) {
        place_waiting(ledger, entry, decision, stays ? before : NO_NODE, now_ms);
    } else {
        for (size_t i = 0; i < decision->count; i++)
            decision->costs[i] = entry->node != NO_NODE && decision->nodes[i] == entry->node ? 0 : NO_FIT;
        decision_find_best(decision);
    }
    bool owed_wake = state_is_committed(entry->state) && decision->best == decision->count;
    refusal_note(entry, (struct refusal_note){refusal_noted(entry).verdict, .owed_wake = owed_wake});
    if (place != entry_place(entry))
        node_gained(ledger, before);
    return 0;
}

/* Nodes with no devices of the pod's kind are often the most and say the least, and those that are merely full say the
 * most. */
static struct verdict commonest(const struct verdict *verdicts, size_t count)
{
    size_t votes[REFUSAL_COUNT] = {0}, most = 0;
    struct verdict winner = {0};
    for (size_t i = 0; i < count; i++) {
        uint8_t refusal = verdicts[i].refusal;
        bool other_kind = refusal_is_of_kind(refusal);
        size_t weight = ++votes[refusal] + count * (refusal_is_about_room(refusal) + !other_kind);
        if (weight > most || (weight == most && refusal < winner.refusal)) {
            most = weight;
            winner = verdicts[i];
        }
    }
    return winner;
}

struct verdict *ledger_explain(struct ledger *ledger, const char *uid, const struct decision *decision,
                               struct error *problem)
{
    struct entry *entry = entry_find(ledger, uid);
    if (!state_is_unplaced(entry->state) || !entry->needs) {
        bool invalid = state_is_unplaced(entry->state) && entry->problem;
        error_format(problem, "%s", invalid ? entry->problem : "the pod already has another node");
        return NULL;
    }
    struct query query = entry_query(ledger, entry);
    struct verdict *verdicts = new_array(decision->count, sizeof *verdicts);
    for (size_t i = 0; i < decision->count; i++) {
        uint32_t node = decision->nodes[i];
        /* Its own reservation is no reason to refuse it, and would hide the real one. */
        verdicts[i] = node == NO_NODE       ? (struct verdict){.refusal = REFUSAL_UNKNOWN_NODE}
                      : node == entry->node ? (struct verdict){.refusal = REFUSAL_DRAINING}
                                            : fit_explain(&query, &ledger->cluster.nodes[node]);
    }
    refusal_note(entry, (struct refusal_note){.verdict = commonest(verdicts, decision->count)});
    return verdicts;
}

uint32_t ledger_place(struct ledger *ledger, struct pod *pod, struct decision *decision, struct allocation **allocation)
{
    struct error unused;
    if (ledger_decide(ledger, pod, decision, 0, &unused) < 0)
        return NO_NODE;
    struct entry *entry = entry_find(ledger, pod->uid);
    struct bind_order order = {pod->uid, pod->namespace, pod->name, .wants_allocation = allocation};
    order.node = entry->state == POD_HELD ? ledger->cluster.nodes[entry->node].name : NULL;
    struct bind_start start;
    if (!order.node || ledger_bind_begin(ledger, &order, &start, &unused) != BIND_BEGUN) {
        entry_remove(ledger, entry);
        return NO_NODE;
    }
    ledger_bind_in_memory(ledger, &start.ticket);
    if (allocation)
        *allocation = start.allocation;
    return entry->node;
}
