#include "ledger/borrow.h"

#include <stdio.h>

#include "base/backoff.h"
#include "ledger/departures.h"
#include "ledger/features.h"
#include "ledger/holds.h"
#include "ledger/news.h"
#include "scoring/model/loans.h"

enum {
    ROUND_MS = 20,            /* between looks at a node on which a clock is running */
    IDLE_MS = 2000,           /* that an empty card stays borrowed, in case another pod follows */
    LEAST_PATIENCE_MS = 2500, /* for a report, before other nodes are tried: just under what one bind waits */
    REPORT_MS = 20000,        /* for a report, before the holder is given up */
    FIRST_RETRY_MS = CALL_MS + 500,
    MOST_RETRY_MS = 60000,
    AFTER_REFUSAL_MS = 5000, /* the first pauses in borrowing from a node */
    AFTER_SILENCE_MS = 60000,
    MOST_PAUSE_MS = 600000,        /* also how long after a pause the node's faults are forgotten */
    MOST_PAUSE_IN_LOSS_MS = 30000, /* while a card has lost its holder */
    MOST_FAULTS = 100,
    SILENCE_FAULTS = 2, /* one refusal can be bad luck, but an agent that says nothing is not */
};

/* A holder, or a sharer that has lost its card. */
struct in_loan {
    struct link link;      /* among the unbound holders */
    bool seen_closing;     /* it is marked so in the cluster */
    bool abandoned;        /* it was made, and then not needed */
    bool reported, served; /* it has had a card, and a sharer on it */
    enum loan_action last_action;
    int64_t unreported_since_ms, idle_since_ms;
    struct backoff retry;
};

/* A node that lends cards, or has. */
struct lender {
    struct link link; /* in a round while the node is due */
    bool has_holders, refused, recovering;
    int being_made; /* holders, whose creation has not been answered yet */
    int32_t allocatable;
    int faults;
    struct backoff pause;
};

struct loans {
    struct list this_round, next_round;
    struct list unbound; /* holders, until they are seen bound */
    int64_t round_ms;    /* when the next may begin */
    int64_t patience_ms; /* twice what the latest report took */
    bool swept;
    struct backoff sweeping;
};

static struct loans *loans_of(const struct ledger *ledger)
{
    return ledger->parts[BORROWING];
}

static struct lender *lender_of(struct ledger *ledger, uint32_t node)
{
    return NODE_PART(ledger, node, BORROWING, struct lender);
}

static struct in_loan *in_loan(struct entry *entry)
{
    return POD_PART(entry, BORROWING, struct in_loan);
}

/* Has the node's holders looked at soon. */
static void make_due(struct ledger *ledger, uint32_t node)
{
    const struct lender *known = (struct lender *)ledger->nodes[node].parts[BORROWING];
    bool lends = ledger->cluster.nodes[node].lends || (known && known->has_holders);
    if (ledger->settings.holder_namespace && lends && !(known && known->link.list))
        link_move(&lender_of(ledger, node)->link, &loans_of(ledger)->next_round);
}

bool borrow_is_doubtful(const struct ledger *ledger, uint32_t node)
{
    const struct lender *known = (struct lender *)ledger->nodes[node].parts[BORROWING];
    return ledger->cluster.nodes[node].lending_faults >= SILENCE_FAULTS || (known && known->refused);
}

/* NO_NODE if the node has been forgotten since the holder was asked for. */
static uint32_t end_making(struct ledger *ledger, const char *node_name, bool dry_run)
{
    uint32_t node = cluster_find(&ledger->cluster, key_of(node_name));
    if (node != NO_NODE) {
        lender_of(ledger, node)->being_made -= !dry_run && lender_of(ledger, node)->being_made;
        make_due(ledger, node);
    }
    return node;
}

static bool has_free_seat(const struct node *node, int promised)
{
    return node->lends && node->lender_seats + promised < node->pools[node->lending_pool].allocatable;
}

bool borrow_holder_made(struct ledger *ledger, struct loan_task *task, struct pod *holder, int64_t now_ms,
                        struct ticket *ticket)
{
    struct entry *entry = entry_offered(ledger, holder, now_ms);
    uint32_t index = end_making(ledger, task->node, false);
    const struct node *node = index == NO_NODE ? NULL : &ledger->cluster.nodes[index];
    if (!node || !has_free_seat(node, 0) || strcmp(node->inventory->uid, task->node_uid) != 0 ||
        !(node->missing_holders > 0 || lender_of(ledger, index)->recovering) || entry->state != POD_WAITING ||
        in_loan(entry)->last_action == LOAN_DELETE) {
        in_loan(entry)->abandoned = true;
        return false;
    }
    task->pod = pod_ref_of(entry);
    *ticket = ticket_book(ledger, entry, index, booking_copy(&holder->booking));
    return true;
}

void borrow_holder_refused(struct ledger *ledger, const char *node_name, bool dry_run)
{
    uint32_t node = end_making(ledger, node_name, dry_run);
    if (node != NO_NODE)
        lender_of(ledger, node)->refused = true;
}

void borrow_sweep_failed(struct ledger *ledger, int64_t now_ms)
{
    loans_of(ledger)->swept = false;
    backoff_extend(&loans_of(ledger)->sweeping, now_ms, FIRST_RETRY_MS, MOST_RETRY_MS);
}

/* One look at one node. */
struct look {
    struct ledger *ledger;
    uint32_t index;
    struct node *node;
    struct entry *pods;
    struct lender *lender;
    int64_t now_ms;
    int wanted;        /* cards that pods are waiting to borrow, less the idle holders kept for them so far */
    bool awaited;      /* a bind is waiting for a card */
    bool unexplained;  /* some pod shares a card for which no holder is known */
    bool unreported;   /* some holder's card is not known */
    bool recoverable;  /* some card has lost its holder, and no other pod has it */
    bool slow, silent; /* the agent has left a holder unreported for too long, or for far too long */
    bool unsettled;    /* a clock is running */
    struct loan_task *task;
};

static const struct device *device_of_item(const struct node *node, const struct booking_item *item)
{
    for (size_t i = 0; !item->seats && i < node->device_count; i++)
        if (node->unit_keys[node->devices[i].unit] == item->key)
            return &node->devices[i];
    return NULL;
}

/* With no device, it asks about a card whose holder is not known. */
static bool shares(const struct node *node, const struct entry *entry, const struct device *device)
{
    for (size_t i = 0; i < entry->booking.item_count; i++) {
        const struct device *used = device_of_item(node, &entry->booking.items[i]);
        if (device ? used == device
                   : !entry->booking.items[i].seats && (!used || !(used->loan & (LOAN_OPEN | LOAN_CLOSING))))
            return true;
    }
    return entry->booking.unreadable;
}

void borrow_recall(struct ledger *ledger, uint32_t index, int64_t now_ms)
{
    const struct node *node = &ledger->cluster.nodes[index];
    struct entry *pods = ledger->nodes[index].pods;
    bool short_of_seats = node->lends && node->lender_seats > node->pools[node->lending_pool].allocatable;
    int wanted = short_of_seats ? loans_count(node).wanted : 0;
    bool changed = false;
    for (struct entry *holder = pods; holder; holder = holder->next) {
        if (!holder->booking.holder_key)
            continue;
        const struct device *device = short_of_seats ? loans_device_of(node, holder->booking.holder_key) : NULL;
        bool recalled = device && !loans_guards(node, device) && !(device->loan == LOAN_OPEN && wanted-- > 0);
        for (struct entry *entry = pods; recalled && entry; entry = entry->next)
            recalled = !shares(node, entry, device) || pod_is_leaving(entry, now_ms);
        changed |= recalled != holder->booking.recalled;
        holder->booking.recalled = recalled;
    }
    if (changed) {
        node_recount(ledger, index);
        node_gained(ledger, index);
    }
}

/* The live pod, other than a holder, to which the agent says that the plugin has given the card; or NULL. */
static const struct entry *rival_for(const struct look *look, const struct device *device)
{
    const struct inventory *inventory = look->node->inventory;
    for (const struct entry *entry = look->pods; entry; entry = entry->next) {
        if (entry->state != POD_BOUND || entry->terminating || entry->booking.holder_key ||
            !entry->booking.item_count || !entry->booking.items->seats)
            continue;
        if (inventory_gives(inventory, device->unit, pod_name_key(entry->namespace, entry->name)))
            return entry;
    }
    return NULL;
}

static void survey(struct look *look)
{
    const struct node *node = look->node;
    look->lender->has_holders = false;
    for (const struct entry *entry = look->pods; entry; entry = entry->next) {
        uint64_t holder_key = entry->booking.holder_key;
        look->awaited |= hold_reason(entry) == HOLD_FOR_CARD;
        look->unexplained |= state_is_committed(entry->state) && shares(node, entry, NULL);
        look->lender->has_holders |= holder_key != 0;
        look->unreported |= holder_key && !entry->terminating && !loans_device_of(node, holder_key);
        look->unsettled |= entry->booking.recalled;
    }
    for (size_t i = 0; node->lends && i < node->device_count; i++)
        look->recoverable |= loans_is_lost(&node->devices[i]) && !rival_for(look, &node->devices[i]);
    look->wanted = node->lends ? loans_count(node).wanted : 0;
}

static bool give_task(struct look *look, enum loan_action action, struct entry *entry)
{
    struct in_loan *state = in_loan(entry);
    look->unsettled = true;
    if (state->last_action != action)
        state->retry = (struct backoff){0};
    if (look->now_ms < state->retry.due_ms)
        return false;
    backoff_extend(&state->retry, look->now_ms, FIRST_RETRY_MS, MOST_RETRY_MS);
    state->last_action = look->task->action = action;
    look->task->pod = pod_ref_of(entry);
    return true;
}

/* Starts a clock if none is running, and gives its time. */
static int64_t elapsed_ms(struct look *look, int64_t *since_ms)
{
    look->unsettled = true;
    *since_ms = *since_ms ? *since_ms : MAX(look->now_ms, 1);
    return look->now_ms - *since_ms;
}

/* Where every report is slow, moving on to another node would only start the wait afresh. */
static void time_report(struct look *look, struct in_loan *state, bool reported)
{
    int64_t *patience_ms = &loans_of(look->ledger)->patience_ms;
    if (reported && state->unreported_since_ms && !state->reported)
        *patience_ms = MIN(2 * (look->now_ms - state->unreported_since_ms), REPORT_MS / 2);
    state->reported |= reported;
    if (reported || !look->node->lends) {
        state->unreported_since_ms = 0;
        return;
    }
    int64_t waited_ms = elapsed_ms(look, &state->unreported_since_ms);
    look->slow |= waited_ms >= MAX(*patience_ms, LEAST_PATIENCE_MS);
}

/* Whether a holder with no pods on its card should go. */
static bool is_spare(struct look *look, struct entry *holder, const struct device *device)
{
    /* Were it let go, the next holder might get the same card again in place of the lost one. */
    bool needed = look->recoverable || (device && loans_guards(look->node, device));
    if (!needed && device && device->state != DEVICE_CLOSED && !holder->booking.recalled)
        needed = look->wanted-- > 0;
    if (needed) {
        in_loan(holder)->idle_since_ms = 0;
        return false;
    }
    int64_t idle_ms = elapsed_ms(look, &in_loan(holder)->idle_since_ms);
    if (device)
        return holder->booking.recalled || idle_ms >= IDLE_MS;
    look->silent |= idle_ms >= REPORT_MS;
    return idle_ms >= REPORT_MS;
}

static void forgive(struct lender *lender)
{
    lender->faults = 0;
    lender->pause = (struct backoff){0};
}

static bool review_holder(struct look *look, struct entry *holder)
{
    if (holder->terminating)
        return false;
    struct in_loan *state = in_loan(holder);
    const struct device *device = loans_device_of(look->node, holder->booking.holder_key);
    bool shared = !device && look->unexplained, hoped_for = false;
    for (const struct entry *entry = look->pods; device && entry; entry = entry->next)
        if (shares(look->node, entry, device))
            *(state_is_committed(entry->state) ? &shared : &hoped_for) = true;
    if (device && shared && !state->served)
        forgive(look->lender);
    state->served |= device && shared;

    if (!holder->booking.closing) {
        time_report(look, state, device);
        if (shared || hoped_for)
            state->idle_since_ms = 0;
        if (shared || hoped_for || !is_spare(look, holder, device))
            return false;
        holder->booking.closing = true;
        node_recount(look->ledger, look->index);
    }
    /* Only what is written on the holder binds a later leader, so it is deleted only once that has been seen. */
    if (!state->seen_closing)
        return give_task(look, LOAN_CLOSE, holder);
    return !shared && give_task(look, LOAN_DELETE, holder);
}

static bool review_sharer(struct look *look, struct entry *entry)
{
    for (size_t i = 0; look->unexplained && look->node->lends && i < entry->booking.item_count; i++) {
        const struct device *device = device_of_item(look->node, &entry->booking.items[i]);
        bool unheld = device && !(device->loan & (LOAN_OPEN | LOAN_CLOSING));
        const struct entry *rival =
            unheld && entry->state == POD_BOUND && !entry->terminating ? rival_for(look, device) : NULL;
        if (rival && give_task(look, LOAN_REMOVE_SHARER, entry)) {
            look->task->rival = pod_ref_of(rival);
            memcpy(look->task->card, look->node->inventory->units[device->unit].uuid, UUID_SIZE);
            return true;
        }
    }
    return false;
}

static void review_faults(struct look *look)
{
    struct lender *lender = look->lender;
    struct node *node = look->node;
    /* A plugin that has just come back, as after a reboot, deserves a new try. */
    int32_t allocatable = node->lends ? node->pools[node->lending_pool].allocatable : 0;
    if (allocatable > lender->allocatable || look->now_ms >= lender->pause.due_ms + MOST_PAUSE_MS)
        forgive(lender);
    lender->allocatable = allocatable;
    if ((lender->refused || look->silent) && look->now_ms >= lender->pause.due_ms) {
        backoff_extend(&lender->pause, look->now_ms, look->silent ? AFTER_SILENCE_MS : AFTER_REFUSAL_MS, MOST_PAUSE_MS);
        lender->faults = MIN(lender->faults + (look->silent ? SILENCE_FAULTS : 1), MOST_FAULTS);
    }
    if (look->recoverable)
        lender->pause.due_ms = MIN(lender->pause.due_ms, look->now_ms + MOST_PAUSE_IN_LOSS_MS);
    lender->refused = false;
    look->unsettled |= lender->faults;

    bool paused = look->now_ms < lender->pause.due_ms;
    int faults = lender->faults + look->slow * SILENCE_FAULTS;
    if (node->lending_paused == paused && node->lending_faults == faults)
        return;
    node->lending_paused = paused;
    node->lending_faults = faults;
    node_recount(look->ledger, look->index);
    node_gained(look->ledger, look->index);
}

/* The plugin picks which card a holder gets, so a lost one is won back by taking all that are free. */
static bool needs_holder(struct look *look)
{
    const struct node *node = look->node;
    struct lender *lender = look->lender;
    /* Until then, the card may turn out to be that holder's. */
    lender->recovering = look->recoverable && (lender->recovering || !look->unreported);
    if (node->lending_paused || !has_free_seat(node, lender->being_made))
        return false;
    return lender->recovering || (look->awaited && node->missing_holders > lender->being_made);
}

static bool find_task(struct look *look)
{
    borrow_recall(look->ledger, look->index, look->now_ms);
    survey(look);
    bool found = false;
    for (struct entry *entry = look->pods; entry && !found; entry = entry->next)
        found = entry->booking.holder_key ? review_holder(look, entry) : review_sharer(look, entry);
    if (!look->node->inventory)
        return found;
    if (!found || look->silent)
        review_faults(look);
    if (found || !needs_holder(look))
        return found;
    look->lender->being_made++;
    look->task->action = LOAN_CREATE;
    memcpy(look->task->node_uid, look->node->inventory->uid, UUID_SIZE);
    return true;
}

/* A holder that is still unbound after the call that made it must have ended is one that nobody will bind. */
static bool find_abandoned(struct look *look)
{
    for (struct link *link = loans_of(look->ledger)->unbound.first; link; link = link->next) {
        struct in_loan *state = in_loan(link->entry);
        if (link->entry->state == POD_WAITING &&
            (state->abandoned || elapsed_ms(look, &state->idle_since_ms) >= CALL_MS) &&
            give_task(look, LOAN_DELETE, link->entry))
            return true;
    }
    return false;
}

void borrow_take_task(struct ledger *ledger, int64_t now_ms, struct loan_task *task)
{
    struct loans *loans = loans_of(ledger);
    /* Only once some node has lent, since the account may otherwise lack the right. */
    if (loans->round_ms && !loans->swept && now_ms >= loans->sweeping.due_ms) {
        loans->swept = true;
        task->action = LOAN_SWEEP;
        return;
    }
    task->action = LOAN_NONE_DUE;
    if (!loans->this_round.first) {
        if (now_ms < loans->round_ms || find_abandoned(&(struct look){ledger, .now_ms = now_ms, .task = task}) ||
            !loans->next_round.first)
            return;
        while (loans->next_round.first)
            link_move(loans->next_round.first, &loans->this_round);
        loans->round_ms = now_ms + ROUND_MS;
    }
    struct lender *lender = (struct lender *)loans->this_round.first;
    uint32_t node = lender->link.node;
    struct look look = {ledger, node,        &ledger->cluster.nodes[node], ledger->nodes[node].pods, lender,
                        now_ms, .task = task};
    task->action = LOAN_NOTHING_TO_DO;
    /* A node keeps its turn until it has no task left, and each task is given out only once. */
    if (find_task(&look)) {
        snprintf(task->node, sizeof task->node, "%s", look.node->name);
        return;
    }
    link_move(&lender->link, NULL);
    if (look.unsettled)
        make_due(ledger, node);
}

static void read_news(const struct event *event)
{
    struct booking *ours = &event->entry->booking, *seen = &event->pod->booking;
    const char *own_namespace = event->ledger->settings.holder_namespace;
    if (seen->closing)
        in_loan(event->entry)->seen_closing = true;
    /* Anyone can make such a pod outside gpupack's namespace, so no new sharer is put at its mercy. One that an earlier
     * install left still keeps the card for those that it has. */
    if (seen->holder_key && own_namespace && strcmp(event->pod->namespace, own_namespace) != 0) {
        seen->holder_key = event->pod->made_as_holder ? seen->holder_key : 0;
        seen->closing = event->pod->made_as_holder;
    }
    if (seen->holder_key && *event->pod->node_name)
        link_move(&in_loan(event->entry)->link, NULL);
    else if (seen->holder_key && !seen->closing && event->entry->state == POD_WAITING)
        link_move(&in_loan(event->entry)->link, &loans_of(event->ledger)->unbound);
    if (!event->entry->seen_bound || !ours->item_count)
        return;
    if (ours->holder_key && seen->closing && !ours->closing) {
        ours->closing = true;
        node_recount(event->ledger, event->node);
    }
    make_due(event->ledger, event->node);
}

static void note_holder_came(const struct event *event)
{
    if (!event->entry->booking.holder_key)
        return;
    lender_of(event->ledger, event->node)->has_holders = true;
    /* This counts as a gain, since its report may have come first, and then it is this that wins a lost card back. */
    node_gained(event->ledger, event->node);
}

static void note_binding_failed(const struct event *event)
{
    const struct link *part = event->entry->parts[BORROWING];
    if (part && part->list && event->node != NO_NODE)
        lender_of(event->ledger, event->node)->refused = true;
}

static void note_holder_ended(const struct event *event)
{
    struct entry *holder = event->entry;
    if (!holder->booking.holder_key || holder->terminating)
        return;
    loans_of(event->ledger)->swept = false;
    /* It never got a card, as when the kubelet had just given the last to a pod of another scheduler. */
    lender_of(event->ledger, event->node)->refused |= !in_loan(holder)->reported && !holder->booking.closing;
}

static void doubt_holder(const struct event *event)
{
    if (!event->entry->booking.holder_key)
        return;
    event->entry->booking.seated_key = 0;
    node_recount(event->ledger, event->entry->node);
}

static void note_change(const struct event *event)
{
    make_due(event->ledger, event->node);
}

static const struct device *first_with_loan(const struct node *node, unsigned loan)
{
    for (const struct device *device = node->devices; device < node->devices + node->device_count; device++)
        if (device->loan == loan && device->state != DEVICE_CLOSED)
            return device;
    return NULL;
}

/* Pods wait on a guess at which card their holder will get. They move to an idle borrowed card as soon as there is one,
 * or it would look free to every other pod. */
static void seat_waiting_pods(const struct event *event)
{
    const struct node *node = &event->ledger->cluster.nodes[event->node];
    const struct device *guess, *idle;
    bool borrows = node->lends && event->ledger->settings.holder_namespace;
    while (borrows && (guess = first_with_loan(node, LOAN_HOPED)) && (idle = first_with_loan(node, LOAN_OPEN))) {
        for (struct entry *entry = event->ledger->nodes[event->node].pods; entry; entry = entry->next) {
            for (size_t i = 0; i < entry->booking.item_count; i++) {
                struct booking_item *item = &entry->booking.items[i];
                if (device_of_item(node, item) == guess) {
                    item->key = node->unit_keys[idle->unit];
                    item->card_key = key_of(node->inventory->cards[node_card(node, idle)].uuid);
                }
            }
        }
        node_recount(event->ledger, event->node);
    }
}

static void sweep_again(const struct event *event)
{
    loans_of(event->ledger)->swept = false;
}

const struct feature borrowing_feature = {sizeof(struct loans), .on = {[POD_NEWS] = read_news,
                                                                       [POD_BOOKED] = note_holder_came,
                                                                       [POD_UNBOOKED] = note_binding_failed,
                                                                       [POD_LEAVING] = note_holder_ended,
                                                                       [POD_MISSED] = doubt_holder,
                                                                       [NODE_CHANGED] = note_change,
                                                                       [NODE_GAINED] = seat_waiting_pods,
                                                                       [PODS_LISTED] = sweep_again}};
