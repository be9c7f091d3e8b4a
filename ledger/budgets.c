#include "ledger/budgets.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    PROMISE_MS = 30000
};

struct known_budget {
    struct budget budget;
    uint32_t seen_in_list;
    int promised;
    int64_t promised_until_ms;
    struct known_budget *prev, *next; /* in its namespace */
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
    struct budgets *budgets = &ledger->budgets;
    struct key_slot *slot = key_map_add(&budgets->by_key, budget.key);
    struct known_budget *known = slot->pointer;
    if (!known) {
        struct known_budget *first = first_in(budgets, budget.namespace_key);
        known = slot->pointer = NEW(struct known_budget);
        DL_APPEND(first, known);
        set_first_in(budgets, budget.namespace_key, first);
    }
    bool reselects = known->budget.selector_key != budget.selector_key;
    budgets->reselections += reselects;
    budgets->changes +=
        reselects || budget.allowed > known->budget.allowed || budget.spares_unready > known->budget.spares_unready;
    known->promised -= MIN(MAX(known->budget.allowed - budget.allowed, 0), known->promised);
    selector_free(&known->budget.selector);
    known->budget = budget;
    known->seen_in_list = budgets->lists;
}

void budgets_gone(struct ledger *ledger, uint64_t key)
{
    struct budgets *budgets = &ledger->budgets;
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
    ledger->budgets.lists++;
}

void budgets_listed(struct ledger *ledger)
{
    struct budgets *budgets = &ledger->budgets;
    uint64_t *gone = NULL;
    size_t gone_count = 0;
    for (size_t i = 0; i < budgets->by_key.capacity; i++) {
        const struct known_budget *known = budgets->by_key.slots[i].pointer;
        if (known && known->seen_in_list != budgets->lists)
            *APPEND(gone, gone_count) = known->budget.key;
    }
    for (size_t i = 0; i < gone_count; i++)
        budgets_gone(ledger, gone[i]);
    free(gone);
    budgets->known = true;
}

void budgets_free(struct budgets *budgets)
{
    for (size_t i = 0; i < budgets->by_key.capacity; i++) {
        struct known_budget *known = budgets->by_key.slots[i].pointer;
        if (known)
            selector_free(&known->budget.selector);
        free(known);
    }
    key_map_free(&budgets->by_key);
    key_map_free(&budgets->by_namespace);
}

struct known_budget *budget_of(struct ledger *ledger, struct entry *entry)
{
    struct as_victim *victim = &entry->as_victim;
    if (!entry->traits || entry->traits->pending)
        return NULL;
    if (victim->budget_as_of != ledger->budgets.reselections + 1) {
        victim->budget_as_of = ledger->budgets.reselections + 1;
        victim->budget = NULL;
        for (struct known_budget *each = first_in(&ledger->budgets, key_of(entry->namespace)); each; each = each->next)
            if (selector_matches(&each->budget.selector, entry->traits))
                victim->budget = victim->budget ? &several : each;
    }
    return victim->budget && budget_counts(&victim->budget->budget, entry->traits) ? victim->budget : NULL;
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
