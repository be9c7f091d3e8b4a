#include "ledger/backstop.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/backoff.h"
#include "ledger/departures.h"
#include "ledger/features.h"
#include "scoring/model/overuse.h"

enum {
    LOOK_MS = 250,
    ASK_MS = 2000,     /* from an answer to the next request */
    ANSWER_MS = 15000, /* from a request, for which its answer is fresh */
    MOST_SILENCE_MS = 300000,
};

/* A node on which some pod overuses, for as long as one offends. */
struct inquiry {
    struct link link; /* in the ledger's part, a list with the next due first */
    int64_t look_ms, asked_ms;
    uint64_t request_key; /* 0 unless an answer is awaited */
    struct backoff asking;
};

struct offender {
    struct link link;
    int64_t since_ms; /* every answer from then on has shown it offending; 0 if the last did not */
    bool was_refused;
};

static struct offender *offender_of(struct entry *entry)
{
    return POD_PART(entry, BACKSTOP, struct offender);
}

static int64_t taken_mib(const struct node *node, const struct entry *entry, const struct booking_item *item)
{
    if (!overuse_exceeds(node, entry->key, item))
        return 0;
    int32_t used_mib = overuse_used_mib(node->inventory, entry->key, node_unit(node, item->key));
    return MAX(used_mib - item->amount.memory_mib - MOST_ALLOWANCE_MIB, 0);
}

static bool stays(struct entry *entry, int64_t now_ms)
{
    return entry->state == POD_BOUND && !entry->terminating && !pod_is_leaving(entry, now_ms);
}

/* Whether what the pod has taken of this card leaves a neighbour short. Of several that do so only together, the
 * greediest is to blame. */
static bool is_to_blame(struct ledger *ledger, const struct entry *suspect, const struct booking_item *share,
                        int64_t now_ms)
{
    const struct node *node = &ledger->cluster.nodes[suspect->node];
    int unit = node_unit(node, share->key);
    int64_t own_mib = taken_mib(node, suspect, share), all_mib = 0, most_mib = 0;
    int64_t unbooked_mib = node->inventory->units[unit].memory_mib;
    bool has_wanting_neighbour = false;
    for (struct entry *entry = ledger->nodes[suspect->node].pods; entry; entry = entry->next) {
        for (size_t i = 0; i < entry->booking.item_count; i++) {
            const struct booking_item *item = &entry->booking.items[i];
            if (item->seats || item->key != share->key || !stays(entry, now_ms))
                continue;
            unbooked_mib -= item->amount.memory_mib;
            all_mib += taken_mib(node, entry, item);
            most_mib = MAX(most_mib, taken_mib(node, entry, item));
            has_wanting_neighbour |= overuse_used_mib(node->inventory, entry->key, unit) < item->amount.memory_mib;
        }
    }
    return has_wanting_neighbour && (own_mib == most_mib ? all_mib : own_mib) > unbooked_mib;
}

/* The share for which the pod should be evicted, or NULL. Accepts NULL. */
static const struct booking_item *offence_of(struct ledger *ledger, struct entry *entry, int64_t now_ms)
{
    if (!entry || !stays(entry, now_ms) || pod_is_spared(entry, now_ms))
        return NULL;
    const struct node *node = &ledger->cluster.nodes[entry->node];
    for (size_t i = 0; node->inventory && i < entry->booking.item_count; i++) {
        const struct booking_item *item = &entry->booking.items[i];
        if (taken_mib(node, entry, item) && is_to_blame(ledger, entry, item, now_ms))
            return item;
    }
    return NULL;
}

enum evidence {
    EVIDENCE_SAME,
    EVIDENCE_FRESH,
    EVIDENCE_MISSED,
};

/* Starts or stops each pod's clock. Gives the greediest offender, whose going frees the most, or NULL. */
static struct entry *review_pods(struct ledger *ledger, uint32_t node, enum evidence evidence, int64_t now_ms)
{
    struct entry *greediest = NULL;
    int64_t most_mib = 0;
    for (struct entry *entry = ledger->nodes[node].pods; entry; entry = entry->next) {
        const struct booking_item *share = offence_of(ledger, entry, now_ms);
        if (entry->parts[BACKSTOP] && (!share || evidence == EVIDENCE_MISSED))
            offender_of(entry)->since_ms = 0;
        if (share && evidence == EVIDENCE_FRESH && !offender_of(entry)->since_ms)
            offender_of(entry)->since_ms = MAX(now_ms, 1);
        int64_t mib = share ? taken_mib(&ledger->cluster.nodes[node], entry, share) : 0;
        if (mib > most_mib) {
            most_mib = mib;
            greediest = entry;
        }
    }
    return greediest;
}

static bool has_lasted(const struct ledger *ledger, struct entry *entry, int64_t now_ms)
{
    int64_t since_ms = offender_of(entry)->since_ms;
    return since_ms && now_ms - since_ms >= ledger->settings.overuse_ms;
}

static enum evidence take_answer(const struct ledger *ledger, struct inquiry *inquiry, int64_t now_ms)
{
    const struct inventory *inventory = ledger->cluster.nodes[inquiry->link.node].inventory;
    bool late = now_ms >= inquiry->asked_ms + ANSWER_MS;
    if (!inquiry->request_key || (!late && (!inventory || inventory->measured_key != inquiry->request_key)))
        return EVIDENCE_SAME;
    inquiry->request_key = 0;
    if (late)
        return EVIDENCE_MISSED;
    inquiry->asking = (struct backoff){.due_ms = now_ms + MIN(ASK_MS, ledger->settings.overuse_ms)};
    return EVIDENCE_FRESH;
}

static void ask(struct inquiry *inquiry, const struct entry *suspect, int64_t now_ms, struct backstop_task *task)
{
    task->action = BACKSTOP_MEASURE;
    snprintf(task->request, sizeof task->request, "%" PRIx64, suspect->key + (uint64_t)now_ms);
    inquiry->request_key = key_of(task->request);
    inquiry->asked_ms = now_ms;
    backoff_extend(&inquiry->asking, now_ms, ANSWER_MS, MOST_SILENCE_MS);
}

void backstop_take_task(struct ledger *ledger, int64_t now_ms, struct backstop_task *task)
{
    struct list *inquiries = ledger->parts[BACKSTOP];
    struct inquiry *inquiry = (struct inquiry *)inquiries->first;
    task->action = BACKSTOP_NONE_DUE;
    if (!inquiry || now_ms < inquiry->look_ms)
        return;
    task->action = BACKSTOP_NOTHING_TO_DO;
    uint32_t node = inquiry->link.node;
    enum evidence evidence = take_answer(ledger, inquiry, now_ms);
    struct entry *suspect = review_pods(ledger, node, evidence, now_ms);
    if (!suspect) {
        part_drop(&ledger->nodes[node].parts[BACKSTOP]);
        return;
    }
    inquiry->look_ms = now_ms + LOOK_MS;
    link_move(&inquiry->link, inquiries);
    snprintf(task->node, sizeof task->node, "%s", ledger->cluster.nodes[node].name);
    if (evidence == EVIDENCE_FRESH && has_lasted(ledger, suspect, now_ms)) {
        task->action = BACKSTOP_EVICT;
        task->culprit = overuse_describe(ledger, suspect, offence_of(ledger, suspect, now_ms));
    } else if (!inquiry->request_key && now_ms >= inquiry->asking.due_ms) {
        ask(inquiry, suspect, now_ms, task);
    }
}

bool backstop_confirm(struct ledger *ledger, const char *uid, int64_t now_ms)
{
    struct entry *entry = entry_find(ledger, uid);
    if (!offence_of(ledger, entry, now_ms))
        return false;
    const struct inquiry *inquiry = (struct inquiry *)ledger->nodes[entry->node].parts[BACKSTOP];
    return inquiry && now_ms < inquiry->asked_ms + ANSWER_MS && has_lasted(ledger, entry, now_ms) &&
           review_pods(ledger, entry->node, EVIDENCE_SAME, now_ms) == entry;
}

bool backstop_is_first_refusal(struct ledger *ledger, const char *uid)
{
    struct entry *entry = entry_find(ledger, uid);
    if (!entry || offender_of(entry)->was_refused)
        return false;
    offender_of(entry)->was_refused = true;
    return true;
}

static void open_inquiry(const struct event *event)
{
    struct ledger *ledger = event->ledger;
    if (ledger->settings.overuse_ms && !ledger->nodes[event->node].parts[BACKSTOP])
        link_move(&NODE_PART(ledger, event->node, BACKSTOP, struct inquiry)->link, ledger->parts[BACKSTOP]);
}

const struct feature backstop_feature = {sizeof(struct list), .on = {[NODE_OVERUSED] = open_inquiry}};
