#include "ledger/victims.h"

#include <stdlib.h>

#include "ledger/borrow.h"
#include "ledger/budgets.h"
#include "ledger/core.h"
#include "ledger/departures.h"
#include "ledger/holds.h"
#include "scoring/model/scratch.h"

enum {
    MOST_TURNS = 4
};

struct candidate {
    struct entry *entry;
    struct known_budget *budget; /* or NULL */
    int64_t size;
    int crowd; /* the most pods on any device of its */
    bool goes;
    int64_t order[4];
};

/* The search for victims on one node. */
struct hunt {
    struct ledger *ledger;
    struct victim_query *asked;
    struct query query;
    struct scratch staying; /* the node with only the pods that cannot be evicted */
    struct candidate *candidates;
    size_t count;
    size_t choices; /* of whom to keep, when a budget was first overdrawn */
    unsigned hindrances;
};

void loss_add(struct loss *loss, int32_t priority)
{
    loss->top_priority = MAX(loss->top_priority, priority);
    loss->priority_sum += priority;
    loss->count++;
}

bool loss_less(struct loss a, struct loss b)
{
    if (a.top_priority != b.top_priority)
        return a.top_priority < b.top_priority;
    return a.count != b.count ? a.count < b.count : a.priority_sum < b.priority_sum;
}

void victims_free(struct victims *victims)
{
    free(victims->pods);
    victims->pods = NULL;
}

static bool holds(const struct entry *entry, uint64_t device_key)
{
    for (size_t i = 0; i < entry->booking.item_count; i++)
        if (entry->booking.items[i].key == device_key)
            return true;
    return false;
}

static void measure(struct hunt *hunt, struct candidate *candidate)
{
    const struct booking *booking = &candidate->entry->booking;
    for (size_t at = 0; at < booking->item_count; at++) {
        const struct booking_item *item = &booking->items[at];
        int crowd = item->seats > 0;
        for (size_t i = 0; i < hunt->count && !item->seats; i++)
            crowd += holds(hunt->candidates[i].entry, item->key);
        candidate->crowd = MAX(candidate->crowd, crowd);
        candidate->size += (int64_t)item->seats * MAX_DEVICE_MIB + item->amount.memory_mib;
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

/* With all candidates gone, lets each back in turn if the pod still fits, and keeps the result if it is the cheapest
 * yet. They come back by order[0], which the caller sets; then the most important first; then those of crowded cards,
 * and small ones before large, so that few have to go. */
static void let_back_in_order(struct hunt *hunt, struct victims *best)
{
    qsort(hunt->candidates, hunt->count, sizeof *hunt->candidates, by_order);
    struct loss loss = NO_LOSS;
    struct scratch kept, trial;
    struct placement placement;
    scratch_copy(&kept, &hunt->staying.node);
    for (struct candidate *each = hunt->candidates; each < hunt->candidates + hunt->count; each++) {
        scratch_copy(&trial, &kept.node);
        node_book_on_trial(&trial.node, each->entry->booking);
        each->goes = !fit_place(&hunt->query, &trial.node, &placement);
        if (!each->goes)
            scratch_copy(&kept, &trial.node);
        else
            loss_add(&loss, each->entry->priority);
        if (!loss_less(loss, best->loss))
            return;
    }
    if (!loss_less(loss, best->loss) || !fit_place(&hunt->query, &kept.node, &placement))
        return;
    best->loss = loss;
    best->placement = placement;
    size_t count = 0;
    for (int budgeted = 1; budgeted >= 0; budgeted--)
        for (const struct candidate *each = hunt->candidates; each < hunt->candidates + hunt->count; each++)
            if (each->goes && (each->budget != NULL) == budgeted)
                best->pods[count++] = each->entry;
}

/* The best choice is a knapsack problem, so a few orders are tried. */
static void try_orders(struct hunt *hunt, struct victims *best)
{
    struct candidate *first = hunt->candidates, *end = first + hunt->count;
    const struct node *node = &hunt->staying.node;
    /* By priority alone, which finds the lowest that will do. */
    for (struct candidate *each = first; each < end; each++)
        *each = (struct candidate){each->entry, each->budget, each->size, each->crowd,
                                   .order = {0, -(int64_t)each->entry->priority, -each->crowd, each->size}};
    let_back_in_order(hunt, best);
    if (best->loss.count <= 1 || !hunt->count)
        return;
    /* Crowded cards first, which leaves the emptier ones to be cleared. */
    for (struct candidate *each = first; each < end; each++) {
        each->order[0] = -each->crowd;
        each->order[2] = 0;
    }
    let_back_in_order(hunt, best);
    /* The pods of each device last, so that only that one is cleared. */
    for (size_t i = 0; i < node->device_count; i++) {
        bool in_use = false;
        for (struct candidate *each = first; each < end; each++) {
            each->order[0] = holds(each->entry, node->unit_keys[node->devices[i].unit]);
            in_use |= each->order[0];
        }
        if (in_use)
            let_back_in_order(hunt, best);
    }
}

static bool is_chosen(const struct victim_query *asked, const struct entry *entry)
{
    return asked->chosen && key_map_find(asked->chosen, entry->key);
}

/* Of the pods on the node that one of the preemptor's affinity terms selects, the most important must stay. */
static bool is_last_companion(struct ledger *ledger, const struct victim_query *asked, const struct entry *entry)
{
    const struct needs *needs = asked->preemptor->needs;
    for (size_t i = 0; entry->traits && i < needs->companion_count; i++) {
        bool last = selector_matches(&needs->companions[i], entry->traits);
        for (struct entry *other = ledger->nodes[asked->node].pods; last && other; other = other->next) {
            bool outranks =
                other->priority != entry->priority ? other->priority > entry->priority : other->key > entry->key;
            last = !outranks || other->state != POD_BOUND || other->terminating || !other->traits ||
                   pod_is_leaving(other, asked->now_ms) || is_chosen(asked, other) ||
                   strcmp(other->namespace, entry->namespace) != 0 ||
                   !selector_matches(&needs->companions[i], other->traits);
        }
        if (last)
            return true;
    }
    return false;
}

static void hinder(struct hunt *hunt, const struct known_budget *budget)
{
    hunt->hindrances |= HINDERED_BY_BUDGET | (budget_has_promises(budget, hunt->asked->now_ms) ? HINDERED_FOR_NOW : 0);
}

static bool may_evict(struct ledger *ledger, struct hunt *hunt, struct entry *other)
{
    const struct victim_query *asked = hunt->asked;
    if (other->priority >= asked->preemptor->priority || !booking_has_device(&other->booking) ||
        other->booking.holder_key || other->terminating || is_last_companion(ledger, asked, other) ||
        (asked->bar && other->priority > asked->bar->top_priority))
        return false;
    if (other->state != POD_BOUND) {
        hunt->hindrances |= HINDERED_FOR_NOW;
        return false;
    }
    if (pod_is_spared(other, asked->now_ms)) {
        hunt->hindrances |= HINDERED_BY_BUDGET | HINDERED_FOR_NOW;
        return false;
    }
    const struct known_budget *budget = budget_of(ledger, other);
    if (budget && budget_left(budget, asked->now_ms) <= 0) {
        hinder(hunt, budget);
        return false;
    }
    return true;
}

static void begin_hunt(struct ledger *ledger, struct hunt *hunt)
{
    const struct victim_query *asked = hunt->asked;
    hunt->ledger = ledger;
    hunt->query = (struct query){.policy = &policy_best_fit, .request = entry_query(ledger, asked->preemptor).request};
    scratch_copy(&hunt->staying, &ledger->cluster.nodes[asked->node]);
    /* A fraction can use an open holder's card as it is. */
    hunt->staying.node.reclaimable = LOAN_CLOSING | (hunt->query.request->seat_request_count ? LOAN_OPEN : 0);
    /* Nobody is evicted for a card that the node may well fail to lend. */
    hunt->staying.node.lending_paused |= borrow_is_doubtful(ledger, asked->node);
}

static bool goes_anyway(const struct victim_query *asked, struct entry *other)
{
    return other == asked->preemptor || pod_is_leaving(other, asked->now_ms) || is_chosen(asked, other);
}

/* Lists the pod as a candidate, if it can be one. */
static bool must_stay(struct entry *other, void *context)
{
    struct hunt *hunt = context;
    if (goes_anyway(hunt->asked, other) || entry_yields_to(other, hunt->asked->preemptor))
        return false;
    if (!may_evict(hunt->ledger, hunt, other))
        return true;
    *APPEND(hunt->candidates, hunt->count) = (struct candidate){other, .budget = budget_of(hunt->ledger, other)};
    return false;
}

static bool is_picked(const struct victims *victims, const struct entry *entry)
{
    for (size_t i = 0; i < victims->loss.count; i++)
        if (victims->pods[i] == entry)
            return true;
    return false;
}

static bool overdraws(struct ledger *ledger, const struct hunt *hunt, const struct victims *victims,
                      const struct known_budget *budget)
{
    int drawn = 0;
    for (struct entry *other = ledger->nodes[hunt->asked->node].pods; other; other = other->next)
        drawn += (is_picked(victims, other) || is_chosen(hunt->asked, other)) && budget_of(ledger, other) == budget;
    return drawn > budget_left(budget, hunt->asked->now_ms);
}

/* If the victims are more than a budget allows, makes one of those stay, and returns true. That is the smallest or,
 * if `turn` is above zero, each in turn. */
static bool keep_one_over_budget(struct ledger *ledger, struct hunt *hunt, const struct victims *victims, size_t turn)
{
    struct candidate *kept = NULL;
    size_t over = 0;
    for (struct candidate *each = hunt->candidates; each < hunt->candidates + hunt->count; each++) {
        if (!each->budget || !is_picked(victims, each->entry) || !overdraws(ledger, hunt, victims, each->budget))
            continue;
        if (++over == turn || !kept || (!turn && each->size < kept->size))
            kept = each;
    }
    hunt->choices = hunt->choices ? hunt->choices : over;
    if (!kept)
        return false;
    hinder(hunt, kept->budget);
    node_book_on_trial(&hunt->staying.node, kept->entry->booking);
    *kept = hunt->candidates[--hunt->count];
    return true;
}

static bool is_out_of_reach(struct entry *other, void *context)
{
    const struct victim_query *asked = context;
    return !goes_anyway(asked, other) && (other->priority >= asked->preemptor->priority || other->booking.holder_key);
}

/* Whether the pod would fit were every pod of lower priority gone. */
static bool has_hope(struct ledger *ledger, struct hunt *hunt)
{
    node_rebook(ledger, hunt->asked->node, &hunt->staying.node, is_out_of_reach, hunt->asked);
    struct placement placement;
    return fit_place(&hunt->query, &hunt->staying.node, &placement);
}

bool victims_could_help(struct ledger *ledger, struct entry *entry, uint32_t node, int64_t now_ms)
{
    struct hunt hunt = {.asked = &(struct victim_query){entry, node, .now_ms = now_ms}};
    begin_hunt(ledger, &hunt);
    return has_hope(ledger, &hunt);
}

static bool hunt_within_budgets(struct ledger *ledger, struct hunt *hunt, size_t turn, struct victims *out)
{
    hunt->count = 0;
    node_rebook(ledger, hunt->asked->node, &hunt->staying.node, must_stay, hunt);
    for (size_t i = 0; i < hunt->count; i++)
        measure(hunt, &hunt->candidates[i]);
    victims_free(out);
    out->pods = new_array(hunt->count, sizeof *out->pods);
    struct loss bar = hunt->asked->bar ? *hunt->asked->bar : WORST_LOSS;
    for (;; turn = 0) {
        out->loss = bar;
        if (fit_place(&hunt->query, &hunt->staying.node, &out->placement))
            try_orders(hunt, out);
        bool found = loss_less(out->loss, bar);
        if (!found || !keep_one_over_budget(ledger, hunt, out, turn))
            return found;
    }
}

bool victims_find(struct ledger *ledger, struct victim_query *asked, struct victims *out)
{
    struct hunt hunt = {.asked = asked, .candidates = NEW(struct candidate)};
    begin_hunt(ledger, &hunt);
    out->pods = NULL;
    bool found = hunt_within_budgets(ledger, &hunt, 0, out);
    /* The pod that was kept may be the very one that had to go. */
    for (size_t turn = 1; !found && hunt.choices > 1 && turn <= MIN(hunt.choices, MOST_TURNS); turn++)
        found = hunt_within_budgets(ledger, &hunt, turn, out);
    free(hunt.candidates);
    if (!found && hunt.hindrances & ~asked->hindrances && has_hope(ledger, &hunt))
        asked->hindrances |= hunt.hindrances;
    return found;
}

bool victims_suffice(struct ledger *ledger, struct entry *entry, uint32_t node, const struct key_map *chosen,
                     int64_t now_ms)
{
    struct loss anybody = {.top_priority = INT64_MIN, .count = 1};
    AUTO_VICTIMS victims = {0};
    return victims_find(ledger, &(struct victim_query){entry, node, now_ms, chosen, .bar = &anybody}, &victims);
}

bool entry_yields_to(const struct entry *other, const struct entry *entry)
{
    return hold_reason(other) == HOLD_FOR_PLAN || (other->state == POD_RESERVED && other->priority < entry->priority);
}

static bool does_not_yield(struct entry *other, void *entry)
{
    return other != entry && !entry_yields_to(other, entry);
}

bool entry_fits_without_yielders(struct ledger *ledger, struct entry *entry, uint32_t node)
{
    struct scratch scratch;
    scratch_copy(&scratch, &ledger->cluster.nodes[node]);
    node_rebook(ledger, node, &scratch.node, does_not_yield, entry);
    struct query query = entry_query(ledger, entry);
    struct placement placement;
    return fit_place(&query, &scratch.node, &placement);
}
