/* Decides when holders start and end. All of it follows from the pods and the agent's report, so that a new leader
 * carries on where the last one stopped. */
#include <stdlib.h>

#include "ledger/entry.h"
#include "scoring/model/loans.h"

enum {
    IDLE_MS = 2000,          /* that an empty card stays borrowed, in case another pod follows */
    REPORT_MS = 20000,       /* that the agent has to report a holder */
    CREATE_MS = 5000,        /* that a new holder has to show in the watch */
    RETRY_MS = 2000,         /* before a call is made again whose effect has not been seen */
    LOST_MS = 1000,          /* that a card must be seen without its holder */
    AFTER_REFUSAL_MS = 5000, /* pauses in borrowing from a node */
    AFTER_SILENCE_MS = 60000,
};

void borrow_note_change(struct ledger *ledger, uint32_t node)
{
    struct site *site = &ledger->sites[node];
    if (ledger->holder_namespace && !site->loans_due && (ledger->cluster.nodes[node].lends || site->has_holders)) {
        site->loans_due = true;
        *APPEND(ledger->loans_due.nodes, ledger->loans_due.count) = node;
    }
}

static void pause_lending(struct ledger *ledger, uint32_t node, int64_t until_ms)
{
    ledger->sites[node].lending_paused_until_ms = until_ms;
    ledger->cluster.nodes[node].lending_paused = until_ms != 0;
    site_recount(ledger, node);
    site_vacated(ledger, node);
}

void borrow_holder_seen(struct ledger *ledger, struct entry *holder)
{
    struct site *site = &ledger->sites[holder->node];
    site->holders_on_the_way -= site->holders_on_the_way > 0;
    site->has_holders = true;
    borrow_note_change(ledger, holder->node);
}

void borrow_holder_gone(struct ledger *ledger, const struct entry *holder)
{
    if (holder->terminating || holder->booking.closing)
        return;
    /* It failed, as when the kubelet had just given its seat to a pod of another scheduler. */
    ledger->holders_failed = true;
    ledger->sites[holder->node].holder_failed = true;
}

void ledger_holder_refused(struct ledger *ledger, const char *node_name)
{
    uint32_t node = cluster_find(&ledger->cluster, key_of(node_name));
    if (node == NO_NODE)
        return;
    ledger->sites[node].holders_on_the_way = 0;
    ledger->sites[node].holder_failed = true;
    borrow_note_change(ledger, node);
}

struct node_list ledger_take_loans_due(struct ledger *ledger)
{
    struct node_list due = ledger->loans_due;
    ledger->loans_due = (struct node_list){0};
    return due;
}

struct round {
    struct ledger *ledger;
    uint32_t index;
    struct node *node;
    struct site *site;
    int64_t now_ms;
    struct loan_count count;
    bool awaited;     /* a bind is waiting for a card */
    bool unexplained; /* some pod shares a card for which no holder is known */
    bool unreported;  /* some holder's card is not known */
    bool unsettled;   /* a clock is running */
    struct loan_task *task;
};

static const struct device *device_of_claim(const struct node *node, const struct claim *claim)
{
    for (size_t i = 0; !claim->seats && i < node->device_count; i++)
        if (node->unit_keys[node->devices[i].unit] == claim->key)
            return &node->devices[i];
    return NULL;
}

/* With no device, it asks about a card whose holder is not known. */
static bool shares(const struct round *round, const struct entry *entry, const struct device *device)
{
    for (size_t i = 0; i < entry->booking.claim_count; i++) {
        const struct device *used = device_of_claim(round->node, &entry->booking.claims[i]);
        if (device ? used == device
                   : !entry->booking.claims[i].seats && (!used || !(used->loan & (LOAN_OPEN | LOAN_CLOSING))))
            return true;
    }
    return entry->booking.unreadable;
}

static void survey(struct round *round)
{
    round->site->has_holders = false;
    for (const struct entry *entry = round->site->pods; entry; entry = entry->on_node.next) {
        round->awaited |= entry->awaits_card;
        round->unexplained |= entry->state > POD_HELD && shares(round, entry, NULL);
        round->site->has_holders |= entry->booking.holder_key != 0;
        round->unreported |= entry->booking.holder_key && !loans_device_of(round->node, entry->booking.holder_key);
    }
    if (round->node->lends)
        round->count = loans_count(round->node);
}

static bool give_task(struct round *round, enum loan_action action, struct entry *entry)
{
    round->unsettled = true;
    if (round->now_ms < entry->retry_ms)
        return false;
    entry->retry_ms = round->now_ms + RETRY_MS;
    *round->task = (struct loan_task){action, entry};
    return true;
}

/* Starts a clock if none is running, and says whether it has run out. */
static bool waited(struct round *round, struct entry *entry, int64_t limit_ms)
{
    round->unsettled = true;
    entry->since_ms = entry->since_ms ? entry->since_ms : MAX(round->now_ms, 1);
    return round->now_ms - entry->since_ms >= limit_ms;
}

/* Whether the holder should take no more sharers. */
static bool is_done(struct round *round, struct entry *holder, const struct device *device, bool used, bool draining)
{
    const struct pool *pool = round->node->lends ? &round->node->pools[round->node->lending_pool] : NULL;
    bool owed = pool && round->node->lender_seats > pool->allocatable; /* to an urgent pod's reservation */
    if (used) {
        holder->since_ms = 0;
        return device && draining && owed;
    }
    if (device && device->state != DEVICE_CLOSED && round->count.wanted > 0) {
        round->count.wanted--;
        holder->since_ms = 0;
        return false;
    }
    if (device)
        return owed || waited(round, holder, IDLE_MS);
    if (!waited(round, holder, REPORT_MS))
        return false;
    round->site->silent = true;
    return true;
}

static bool review_holder(struct round *round, struct entry *holder)
{
    const struct device *device = loans_device_of(round->node, holder->booking.holder_key);
    bool used = !device && round->unexplained, draining = true;
    for (const struct entry *entry = round->site->pods; device && entry; entry = entry->on_node.next) {
        bool sharer = shares(round, entry, device);
        used |= sharer;
        draining &= !sharer || entry->terminating;
    }
    if (holder->terminating)
        return false;
    if (!holder->booking.closing && is_done(round, holder, device, used, draining)) {
        holder->booking.closing = true;
        site_recount(round->ledger, round->index);
    }
    /* Only what is written on the holder binds a later leader, so it is deleted only once that has been seen. */
    if (holder->booking.closing && !holder->seen_closing)
        return give_task(round, LOAN_CLOSE, holder);
    return holder->booking.closing && !used && give_task(round, LOAN_DELETE, holder);
}

/* While some holder is unreported the card may be that one's, unless the agent has seen it go to another pod. */
static bool has_lost_card(const struct round *round, const struct entry *entry)
{
    for (size_t i = 0; i < entry->booking.claim_count; i++) {
        const struct device *device = device_of_claim(round->node, &entry->booking.claims[i]);
        if (device && !(device->loan & (LOAN_OPEN | LOAN_CLOSING)) &&
            (!round->unreported || loans_unit_is_taken(round->node->inventory, device->unit)))
            return true;
    }
    return false;
}

static bool review_sharer(struct round *round, struct entry *entry)
{
    if (!round->node->lends || entry->state != POD_BOUND || entry->terminating || !has_lost_card(round, entry)) {
        entry->since_ms = 0;
        return false;
    }
    return waited(round, entry, LOST_MS) && give_task(round, LOAN_REMOVE_SHARER, entry);
}

static bool needs_holder(struct round *round)
{
    const struct node *node = round->node;
    struct site *site = round->site;
    if (round->now_ms >= site->on_the_way_until_ms)
        site->holders_on_the_way = 0;
    if (!round->awaited || !node->lends)
        return false;
    round->unsettled = true;
    struct loan_count count = loans_count(node);
    if (node->lending_paused || count.wanted <= count.idle + node->coming_holders + site->holders_on_the_way ||
        node->lender_seats + site->holders_on_the_way >= node->pools[node->lending_pool].allocatable)
        return false;
    site->holders_on_the_way++;
    site->on_the_way_until_ms = round->now_ms + CREATE_MS;
    *round->task = (struct loan_task){LOAN_CREATE, NULL};
    return true;
}

static void review_pause(struct round *round)
{
    struct site *site = round->site;
    if (site->silent || site->holder_failed)
        pause_lending(round->ledger, round->index,
                      round->now_ms + (site->silent ? AFTER_SILENCE_MS : AFTER_REFUSAL_MS));
    else if (site->lending_paused_until_ms && round->now_ms >= site->lending_paused_until_ms)
        pause_lending(round->ledger, round->index, 0);
    site->silent = site->holder_failed = false;
    round->unsettled |= site->lending_paused_until_ms != 0;
}

bool ledger_loan_task(struct ledger *ledger, uint32_t node, int64_t now_ms, struct loan_task *task)
{
    struct round round = {ledger, node, &ledger->cluster.nodes[node], &ledger->sites[node], now_ms, .task = task};
    survey(&round);
    for (struct entry *entry = round.site->pods; entry; entry = entry->on_node.next)
        if (entry->booking.holder_key ? review_holder(&round, entry) : review_sharer(&round, entry))
            return true;
    if (round.node->inventory)
        review_pause(&round);
    if (needs_holder(&round))
        return true;
    round.site->loans_due = false;
    if (round.unsettled)
        borrow_note_change(ledger, node);
    return false;
}
