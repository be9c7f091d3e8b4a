#include "ledger/waking.h"

#include <stdlib.h>

#include "ledger/features.h"

struct refused {
    struct link link;
    struct refusal_note note;
};

/* Pods are checked in rounds, each against the nodes that had gained room when it began. */
struct waking {
    struct list next_round, this_round;
    struct list gained; /* nodes, for the next round */
    struct node_handle *nodes;
    size_t node_count;
};

struct refusal_note refusal_noted(const struct entry *entry)
{
    return entry->parts[WAKING] ? ((const struct refused *)entry->parts[WAKING])->note : (struct refusal_note){0};
}

void refusal_note(struct entry *entry, struct refusal_note note)
{
    if (entry->parts[WAKING] || note.verdict.refusal || note.in_proposal || note.owed_wake)
        POD_PART(entry, WAKING, struct refused)->note = note;
}

void waking_enlist(struct ledger *ledger, struct entry *entry, bool now)
{
    struct waking *waking = ledger->parts[WAKING];
    link_move(&POD_PART(entry, WAKING, struct refused)->link, now ? &waking->this_round : &waking->next_round);
}

bool waking_is_enlisted(const struct entry *entry)
{
    return entry->parts[WAKING] && entry->parts[WAKING]->list;
}

static void begin_round(const struct ledger *ledger, struct waking *waking)
{
    for (waking->node_count = 0; waking->gained.first; link_move(waking->gained.first, NULL))
        *APPEND(waking->nodes, waking->node_count) = node_handle_of(ledger, waking->gained.first->node);
    while (waking->next_round.first)
        link_move(waking->next_round.first, &waking->this_round);
}

static bool gains_from(struct ledger *ledger, struct entry *entry, const struct query *query, uint32_t node,
                       int64_t now_ms)
{
    if (node == NO_NODE || !ledger->cluster.nodes[node].inventory)
        return false;
    bool gains = rank_node(query, &ledger->cluster.nodes[node]) != NO_FIT;
    for (size_t i = 0; i < ledger->feature_count && !gains; i++)
        gains = ledger->features[i]->gains_from && ledger->features[i]->gains_from(ledger, entry, node, now_ms);
    return gains;
}

static bool is_worth_waking(struct ledger *ledger, const struct waking *waking, struct entry *entry, int64_t now_ms)
{
    if (!entry->needs || entry->terminating)
        return false;
    bool worth = refusal_noted(entry).owed_wake;
    struct query query = entry_query(ledger, entry);
    for (size_t i = 0; i < waking->node_count && !worth; i++)
        worth = gains_from(ledger, entry, &query, node_of_handle(ledger, waking->nodes[i]), now_ms);
    return worth;
}

enum recheck waking_recheck(struct ledger *ledger, int64_t now_ms, struct pod_ref *out)
{
    struct waking *waking = ledger->parts[WAKING];
    if (!waking->this_round.first && waking->gained.first)
        begin_round(ledger, waking);
    struct link *link = waking->this_round.first;
    if (!link)
        return RECHECK_NONE_DUE;
    bool wake = is_worth_waking(ledger, waking, link->entry, now_ms);
    link_move(link, wake ? NULL : &waking->next_round);
    if (wake)
        *out = pod_ref_of(link->entry);
    return wake ? RECHECK_WAKE : RECHECK_NO_ROOM;
}

void waking_failed(struct ledger *ledger, const char *uid)
{
    struct entry *entry = entry_find(ledger, uid);
    if (entry && state_is_unplaced(entry->state) && !waking_is_enlisted(entry))
        waking_enlist(ledger, entry, true);
}

bool waking_needs_nomination(const struct ledger *ledger, const char *uid)
{
    const struct entry *entry = entry_find(ledger, uid);
    return entry && refusal_noted(entry).in_proposal && entry->nomination == NOMINATION_NONE;
}

static void delist(const struct event *event)
{
    if (event->entry->parts[WAKING])
        link_move(event->entry->parts[WAKING], NULL);
}

/* A reservation is no place to run yet, so its pod still needs waking. */
static void note_room(const struct event *event)
{
    if (event->entry->parts[WAKING])
        POD_PART(event->entry, WAKING, struct refused)->note.verdict = (struct verdict){0};
    if (event->entry->state != POD_RESERVED)
        delist(event);
}

static void note_gain(const struct event *event)
{
    struct link *link = NODE_PART(event->ledger, event->node, WAKING, struct link);
    if (!link->list)
        link_move(link, &((struct waking *)event->ledger->parts[WAKING])->gained);
}

static void end(const struct event *event)
{
    free(((struct waking *)event->ledger->parts[WAKING])->nodes);
}

const struct feature waking_feature = {
    sizeof(struct waking),
    .on = {[POD_BOOKED] = note_room, [POD_UNBOOKED] = delist, [NODE_GAINED] = note_gain, [LEDGER_ENDING] = end},
    .pod_part_ends = {[POD_PLACED] = true}};
