/* Ends holds whose bind never came, and finds the refused pods that new room would suit. */
#include <stdlib.h>

#include "ledger/entry.h"
#include "ledger/preemptors.h"

enum {
    MAX_STRANGERS = 20000
};

void ledger_expire(struct ledger *ledger, int64_t now_ms)
{
    while (ledger->held && ledger->held->deadline_ms <= now_ms)
        site_vacated(ledger, entry_unbook(ledger, ledger->held));

    /* No delete event is sure to come for a stranger, so one that is not booked is dropped in the end. */
    for (struct entry *entry = ledger->strangers, *next; entry; entry = next) {
        if (entry->forget_ms > now_ms && ledger->stranger_count <= MAX_STRANGERS)
            break;
        next = entry->among_strangers.next;
        if (entry->state <= POD_HELD)
            entry_remove(ledger, entry);
    }
    sites_sweep(ledger);
}

static void begin_round(struct ledger *ledger)
{
    free(ledger->being_rechecked.nodes);
    ledger->being_rechecked = ledger->gained;
    ledger->gained = (struct node_list){0};
    for (size_t i = 0; i < ledger->being_rechecked.count; i++)
        ledger->sites[ledger->being_rechecked.nodes[i]].gained_room = false;
    while (ledger->refused)
        entry_enqueue(ledger->refused, &ledger->rechecking);
}

static bool fits_new_room(struct ledger *ledger, struct entry *entry, int64_t now_ms)
{
    if (!entry->needs || entry->terminating)
        return false;
    if (entry->owed_wake)
        return true;
    struct query query = ledger_query(ledger, entry);
    for (size_t i = 0; i < ledger->being_rechecked.count; i++) {
        uint32_t index = ledger->being_rechecked.nodes[i];
        const struct node *node = &ledger->cluster.nodes[index];
        if (node->inventory &&
            (rank_node(&query, node) != NO_FIT || preemptor_gains_from(ledger, entry, index, now_ms)))
            return true;
    }
    return false;
}

bool ledger_recheck(struct ledger *ledger, int64_t now_ms, struct entry **fits)
{
    if (!ledger->rechecking && ledger->gained.count)
        begin_round(ledger);
    struct entry *entry = ledger->rechecking;
    *fits = entry && fits_new_room(ledger, entry, now_ms) ? entry : NULL;
    if (entry)
        entry_enqueue(entry, *fits ? NULL : &ledger->refused);
    return entry;
}

void ledger_wake_failed(struct ledger *ledger, const char *uid)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (entry && entry->state <= POD_RESERVED && !entry->queue)
        entry_enqueue(entry, &ledger->rechecking);
}
