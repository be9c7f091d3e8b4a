#include "ledger/budgets.h"

#include <stdlib.h>
#include <utlist.h>

#include "ledger/features.h"

enum {
    PROMISE_MS = 30000
};

struct known_budget {
    struct budget budget;
    uint32_t list_number;
    int promised;
    int64_t promised_until_ms;
    struct known_budget *prev, *next; /* in its namespace */
};

struct budgets {
    struct key_map by_key, by_namespace;
    uint32_t lists;
    bool listed;
    uint64_t reselections; /* how often some budget has come, gone or changed its selector */
    uint64_t changes;
};

/* A pod's budget, as last looked up. News of the pod ends it, since its labels may have changed. */
struct cover {
    struct link link;
    struct known_budget *budget;
    uint64_t reselections;
};

/* The API server refuses to evict a pod that several budgets cover. */
static struct known_budget several;

static struct known_budget *first_in(const struct budgets *budgets, uint64_t namespace_key)
{
    const struct key_slot *slot = key_map_find(&budgets->by_namespace, namespace_key);
    return slot ? slot->pointer : NULL;
}

static void set_first_in(struct budgets *budgets, uint64_t namespace_key, struct known_budget *first)
{
    if (first)
        key_map_add(&budgets->by_namespace, namespace_key)->pointer = first;
    else
        key_map_remove(&budgets->by_namespace, namespace_key);
}

void budgets_seen(struct ledger *ledger, struct budget budget)
{
    struct budgets *budgets = ledger->parts[BUDGETS];
    struct key_slot *slot = key_map_add(&budgets->by_key, budget.key);
    struct known_budget *known = slot->pointer;
    bool reselects = !known || known->budget.selector_key != budget.selector_key;
    if (!known) {
        struct known_budget *first = first_in(budgets, budget.namespace_key);
        known = slot->pointer = NEW(struct known_budget);
        DL_APPEND(first, known);
        set_first_in(budgets, budget.namespace_key, first);
    }
    budgets->reselections += reselects;
    budgets->changes +=
        reselects || budget.allowed > known->budget.allowed || budget.spares_unready > known->budget.spares_unready;
    known->promised -= MIN(MAX(known->budget.allowed - budget.allowed, 0), known->promised);
    selector_free(&known->budget.selector);
    known->budget = budget;
    known->list_number = budgets->lists;
}

void budgets_gone(struct ledger *ledger, uint64_t key)
{
    struct budgets *budgets = ledger->parts[BUDGETS];
    const struct key_slot *slot = key_map_find(&budgets->by_key, key);
    if (!slot)
        return;
    struct known_budget *known = slot->pointer, *first = first_in(budgets, known->budget.namespace_key);
    DL_DELETE(first, known);
    set_first_in(budgets, known->budget.namespace_key, first);
    key_map_remove(&budgets->by_key, key);
    selector_free(&known->budget.selector);
    free(known);
    budgets->reselections++;
    budgets->changes++;
}

void budgets_listing(struct ledger *ledger)
{
    ((struct budgets *)ledger->parts[BUDGETS])->lists++;
}

void budgets_listed(struct ledger *ledger)
{
    struct budgets *budgets = ledger->parts[BUDGETS];
    uint64_t *gone = NULL;
    size_t gone_count = 0;
    for (size_t i = 0; i < budgets->by_key.capacity; i++) {
        const struct known_budget *known = budgets->by_key.slots[i].pointer;
        if (known && known->list_number != budgets->lists)
            *APPEND(gone, gone_count) = known->budget.key;
    }
    for (size_t i = 0; i < gone_count; i++)
        budgets_gone(ledger, gone[i]);
    free(gone);
    budgets->listed = true;
}

bool budgets_are_listed(const struct ledger *ledger)
{
    return ((const struct budgets *)ledger->parts[BUDGETS])->listed;
}

uint64_t budgets_changes(const struct ledger *ledger)
{
    return ((const struct budgets *)ledger->parts[BUDGETS])->changes;
}

struct known_budget *budget_of(struct ledger *ledger, struct entry *entry)
{
    const struct budgets *budgets = ledger->parts[BUDGETS];
    if (!entry->traits || entry->traits->pending || !budgets->by_key.count)
        return NULL;
    struct cover *cover = POD_PART(entry, BUDGETS, struct cover);
    if (cover->reselections != budgets->reselections) {
        *cover = (struct cover){cover->link, NULL, budgets->reselections};
        for (struct known_budget *each = first_in(budgets, key_of(entry->namespace)); each; each = each->next)
            if (selector_matches(&each->budget.selector, entry->traits))
                cover->budget = cover->budget ? &several : each;
    }
    return cover->budget && budget_counts(&cover->budget->budget, entry->traits) ? cover->budget : NULL;
}

int budget_left(const struct known_budget *budget, int64_t now_ms)
{
    return budget->budget.allowed - (now_ms < budget->promised_until_ms ? budget->promised : 0);
}

void budget_promise(struct known_budget *budget, int64_t now_ms)
{
    if (!budget || budget == &several)
        return;
    budget->promised = (now_ms < budget->promised_until_ms ? budget->promised : 0) + 1;
    budget->promised_until_ms = now_ms + PROMISE_MS;
}

bool budget_has_promises(const struct known_budget *budget, int64_t now_ms)
{
    return budget_left(budget, now_ms) < budget->budget.allowed;
}

static void end(const struct event *event)
{
    struct budgets *budgets = event->ledger->parts[BUDGETS];
    for (size_t i = 0; i < budgets->by_key.capacity; i++) {
        struct known_budget *known = budgets->by_key.slots[i].pointer;
        if (known)
            selector_free(&known->budget.selector);
        free(known);
    }
    key_map_free(&budgets->by_key);
    key_map_free(&budgets->by_namespace);
}

const struct feature budgets_feature = {sizeof(struct budgets), .on = {[LEDGER_ENDING] = end},
                                        .pod_part_ends = {[POD_NEWS] = true}};
