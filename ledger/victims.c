/* Picks the cheapest pods whose leaving makes room on a real device. */
#include <stdlib.h>

#include "ledger/entry.h"
#include "scoring/model/scratch.h"

struct candidate {
    struct entry *entry;
    int64_t size;
    int crowd; /* the most pods on any device of its */
    int64_t order[3];
};

struct hunt {
    struct query query;
    struct scratch staying; /* the node with only the pods that cannot be evicted */
    struct candidate *candidates;
    size_t count;
};

bool victims_cheaper(const struct victims *a, const struct victims *b)
{
    if (a->top_priority != b->top_priority)
        return a->top_priority < b->top_priority;
    return a->count != b->count ? a->count < b->count : a->priority_sum < b->priority_sum;
}

void victims_free(struct victims *victims)
{
    free(victims->pods);
    victims->pods = NULL;
}

static bool holds(const struct entry *entry, uint64_t device_key)
{
    for (size_t i = 0; i < entry->booking.claim_count; i++)
        if (entry->booking.claims[i].key == device_key)
            return true;
    return false;
}

static void measure(struct hunt *hunt, struct candidate *candidate)
{
    const struct booking *booking = &candidate->entry->booking;
    for (size_t at = 0; at < booking->claim_count; at++) {
        const struct claim *claim = &booking->claims[at];
        int crowd = 0;
        for (size_t i = 0; i < hunt->count && !claim->seats; i++)
            crowd += holds(hunt->candidates[i].entry, claim->key);
        candidate->crowd = MAX(candidate->crowd, crowd);
        candidate->size += claim->seats + claim->load.memory_mib;
    }
}

static int by_order(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    for (size_t i = 0; i < ARRAY_LEN(a->order); i++)
        if (a->order[i] != b->order[i])
            return a->order[i] < b->order[i] ? -1 : 1;
    return strcmp(a->entry->uid, b->entry->uid);
}

/* With all candidates gone, lets each back in turn if the pod still fits. Keeps the result if it is the cheapest yet.
 */
static void reprieve_in_order(struct hunt *hunt, struct victims *best)
{
    qsort(hunt->candidates, hunt->count, sizeof *hunt->candidates, by_order);
    struct victims found = {.node = best->node, .top_priority = INT64_MIN};
    struct scratch kept, trial;
    scratch_copy(&kept, &hunt->staying.node);
    for (size_t i = 0; i < hunt->count; i++) {
        struct entry *entry = hunt->candidates[i].entry;
        scratch_copy(&trial, &kept.node);
        scratch_book(&trial, entry->booking);
        if (fit_place(&hunt->query, &trial.node, &found.placement)) {
            scratch_copy(&kept, &trial.node);
            continue;
        }
        *APPEND(found.pods, found.count) = entry;
        found.top_priority = MAX(found.top_priority, entry->priority);
        found.priority_sum += entry->priority;
    }
    bool better = fit_place(&hunt->query, &kept.node, &found.placement) && victims_cheaper(&found, best);
    struct entry **dropped = better ? best->pods : found.pods;
    if (better)
        memcpy(best, &found, sizeof found);
    free(dropped);
}

/* The first order finds the lowest priorities that will do. The others look for fewer pods: by giving up on crowded
 * cards first, and by clearing each device in turn. Small pods come back first, so that a few large ones leave. */
static void try_orders(struct hunt *hunt, const struct node *node, struct victims *best)
{
    for (int round = -2; round < node->device_count && best->count != 0 && hunt->count; round++) {
        uint64_t device_key = round < 0 ? 0 : node->unit_keys[node->devices[round].unit];
        bool differs = round == -2;
        for (struct candidate *each = hunt->candidates; each < hunt->candidates + hunt->count; each++) {
            each->order[0] = round == -2 ? 0 : round == -1 ? -each->crowd : holds(each->entry, device_key);
            each->order[1] = -(int64_t)each->entry->priority;
            each->order[2] = each->size - (round == -2 ? (int64_t)each->crowd << 40 : 0);
            differs |= each->order[0] != 0;
        }
        if (differs)
            reprieve_in_order(hunt, best);
    }
}

static bool is_leaving(const struct entry *other, const struct key_map *chosen, int64_t now_ms)
{
    return (other->state == POD_BOUND && other->terminating) || entry_is_marked(other, MARK_DOOMED, now_ms) ||
           (chosen && key_map_find(chosen, other->key));
}

bool ledger_victims(struct ledger *ledger, struct entry *entry, uint32_t node, const struct key_map *chosen,
                    int64_t now_ms, struct victims *out)
{
    *out = (struct victims){.node = node, .count = SIZE_MAX, .top_priority = INT64_MAX};
    struct hunt hunt = {.query = ledger_query(ledger, entry)};
    hunt.query.owner_key = 0;
    scratch_copy(&hunt.staying, &ledger->cluster.nodes[node]);
    /* Left to itself, gpupack takes only borrowed cards back for a plugin pod. The rest is the scheduler's job. */
    bool only_sharers = !chosen && entry->demand->request.plugin_ask_count;
    hunt.staying.node.reclaims_loans = entry->demand->request.plugin_ask_count;
    node_clear(&hunt.staying.node);
    for (struct entry *other = ledger->sites[node].pods; other; other = other->on_node.next) {
        if (other == entry || is_leaving(other, chosen, now_ms) || entry_yields_to(other, entry))
            continue;
        if (other->state == POD_BOUND && other->priority < entry->priority && !other->booking.holder_key &&
            (!only_sharers || (other->booking.claim_count && !other->booking.claims->seats)) &&
            !entry_is_marked(other, MARK_SPARED, now_ms))
            APPEND(hunt.candidates, hunt.count)->entry = other;
        else
            scratch_book(&hunt.staying, other->booking);
    }
    if (fit_place(&hunt.query, &hunt.staying.node, &out->placement)) {
        if (!hunt.count)
            *out = (struct victims){.node = node, .top_priority = INT64_MIN, .placement = out->placement};
        for (size_t i = 0; i < hunt.count; i++)
            measure(&hunt, &hunt.candidates[i]);
        try_orders(&hunt, &ledger->cluster.nodes[node], out);
    }
    free(hunt.candidates);
    return out->count != SIZE_MAX;
}

void ledger_mark(struct ledger *ledger, const char *uid, enum mark mark, int64_t until_ms)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (entry && entry->state == POD_BOUND) {
        entry->mark = mark;
        entry->deadline_ms = until_ms;
    }
}

bool entry_fits_without_yielders(struct ledger *ledger, struct entry *entry, uint32_t node)
{
    struct scratch scratch;
    scratch_copy(&scratch, &ledger->cluster.nodes[node]);
    node_clear(&scratch.node);
    for (const struct entry *other = ledger->sites[node].pods; other; other = other->on_node.next)
        if (other != entry && !entry_yields_to(other, entry))
            scratch_book(&scratch, other->booking);
    struct query query = ledger_query(ledger, entry);
    struct placement placement;
    return fit_place(&query, &scratch.node, &placement);
}
