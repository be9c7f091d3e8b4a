#include "ledger/entry.h"

#include <stdio.h>
#include <stdlib.h>

#include "ledger/borrow.h"
#include "ledger/budgets.h"
#include "ledger/preemptors.h"
#include "ledger/reservations.h"

struct ledger *ledger_create(struct policy *policy, int64_t hold_ms)
{
    struct ledger *ledger = NEW(struct ledger);
    ledger->ranker = ranker_create();
    ledger->policy = policy;
    ledger->hold_ms = hold_ms;
    ledger->cluster.catalog.borrowing = true;
    ledger->least_priority = INT32_MAX;
    ledger->pod_list = ledger->node_list = 1;
    return ledger;
}

static void entry_free(struct ledger *ledger, struct entry *entry)
{
    entry_forget_needs(ledger, entry);
    booking_free(&entry->booking);
    free(entry->traits);
    free(entry->problem);
    free(entry);
}

void ledger_destroy(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->pods.capacity; i++)
        if (ledger->pods.slots[i].key)
            entry_free(ledger, ledger->pods.slots[i].pointer);
    key_map_free(&ledger->pods);
    cluster_free(&ledger->cluster);
    policy_destroy(ledger->policy);
    ranker_destroy(ledger->ranker);
    for (size_t i = 0; i < ARRAY_LEN(ledger->plans.offers); i++)
        free(ledger->plans.offers[i].offered.nodes);
    free(ledger->sites);
    budgets_free(&ledger->budgets);
    free(ledger->loans.this_round.nodes);
    free(ledger->loans.next_round.nodes);
    free(ledger->orphans.nodes);
    free(ledger->gained.nodes);
    free(ledger->being_rechecked.nodes);
    free(ledger);
}

struct entry *ledger_find(const struct ledger *ledger, const char *uid)
{
    const struct key_slot *slot = key_map_find(&ledger->pods, key_of(uid));
    return slot ? slot->pointer : NULL;
}

struct pod_ref pod_ref_of(const struct entry *entry)
{
    struct pod_ref ref;
    ref.priority = entry->priority;
    snprintf(ref.uid, sizeof ref.uid, "%s", entry->uid);
    snprintf(ref.namespace, sizeof ref.namespace, "%s", entry->namespace);
    snprintf(ref.name, sizeof ref.name, "%s", entry->name);
    snprintf(ref.version, sizeof ref.version, "%s", entry->version ? entry->version : "");
    return ref;
}

bool ledger_has_watched(const struct ledger *ledger, const char *uid, const char *version)
{
    const struct entry *entry = ledger_find(ledger, uid);
    return entry && !ledger->listing_pods && entry->watched_version >= strtoull(version, NULL, 10);
}

int entry_check_name(const struct entry *entry, const char *namespace, const char *name, struct error *err)
{
    if (strcmp(entry->name, name) != 0 || strcmp(entry->namespace, namespace) != 0)
        return error_set(err, "this UID belongs to %s/%s", entry->namespace, entry->name);
    return 0;
}

static struct entry *entry_add(struct ledger *ledger, const struct pod *pod)
{
    size_t uid_size = strlen(pod->uid) + 1, namespace_size = strlen(pod->namespace) + 1;
    size_t name_size = strlen(pod->name) + 1;
    struct entry *entry = new_array(1, sizeof *entry + uid_size + namespace_size + name_size);
    memcpy(entry->uid, pod->uid, uid_size);
    entry->namespace = memcpy(entry->uid + uid_size, pod->namespace, namespace_size);
    entry->name = memcpy(entry->uid + uid_size + namespace_size, pod->name, name_size);
    entry->key = key_of(pod->uid);
    entry->node = NO_NODE;
    key_map_add(&ledger->pods, entry->key)->pointer = entry;
    DL_APPEND2(ledger->waiting, entry, on_node.prev, on_node.next);
    if (pod->needs)
        recent_requests_add(&ledger->recent_requests, &pod->needs->request);
    if (ledger->policy->observe && pod->needs && !pod->booking.holder_key) {
        pod->needs->request.models = models_matching(&ledger->cluster.catalog.models, pod->needs->models);
        ledger->policy->observe(ledger->policy, &pod->needs->request);
    }
    return entry;
}

static void set_text(char **field, const char *text)
{
    free(*field);
    *field = *text ? must(strdup(text)) : NULL;
}

/* Versions are opaque in principle, so this only picks the likelier one to send: a wrong pick costs a retry. */
static bool looks_older(const char *version, const char *than)
{
    return than && strverscmp(version, than) < 0;
}

struct entry *entry_update(struct ledger *ledger, struct pod *pod)
{
    struct entry *entry = ledger_find(ledger, pod->uid);
    if (!entry)
        entry = entry_add(ledger, pod);
    entry->priority = pod->priority;
    if (pod->terminating && !entry->terminating && entry->node != NO_NODE)
        ledger->sites[entry->node].gain_epoch = ++ledger->epoch;
    entry->terminating |= pod->terminating;
    entry->as_victim.grace_ms = MAX(entry->as_victim.grace_ms, pod->grace_ms);
    if (pod->traits && (*pod->node_name || !entry->seen_bound)) {
        free(entry->traits);
        entry->traits = pod->traits;
        pod->traits = NULL;
        entry->as_victim.budget_as_of = 0;
    }
    if (entry->state <= POD_HELD && !*pod->node_name && !looks_older(pod->version, entry->version)) {
        needs_destroy(entry->needs);
        entry->needs = pod->needs;
        pod->needs = NULL;
        entry->owner_key = pod->owner_key;
        set_text(&entry->problem, pod->problem.text);
        set_text(&entry->version, pod->version);
        entry->parked = pod->gated || pod->unschedulable;
        entry->nomination = pod->nomination;
        reservation_follow(ledger, entry, pod);
    }
    plan_review(ledger, entry);
    return entry;
}

static void stop_being_stranger(struct ledger *ledger, struct entry *entry)
{
    if (!entry->among_strangers.prev)
        return;
    DL_DELETE2(ledger->strangers, entry, among_strangers.prev, among_strangers.next);
    entry->among_strangers = (struct links){0};
    ledger->stranger_count--;
}

void entry_remove(struct ledger *ledger, struct entry *entry)
{
    if (entry->booking.holder_key)
        borrow_holder_gone(ledger, entry);
    else if (entry->state == POD_BOUND && entry->booking.item_count && ledger->policy->depart)
        ledger->policy->depart(ledger->policy);
    site_vacated(ledger, entry_unbook(ledger, entry));
    stop_being_stranger(ledger, entry);
    plan_set_lane(entry, NULL);
    DL_DELETE2(ledger->waiting, entry, on_node.prev, on_node.next);
    key_map_remove(&ledger->pods, entry->key);
    entry_free(ledger, entry);
}

void entry_seen(struct ledger *ledger, struct entry *entry)
{
    stop_being_stranger(ledger, entry);
    entry->seen_in_list = ledger->pod_list;
    entry->missed_by_list = false;
}

void entry_forget_needs(struct ledger *ledger, struct entry *entry)
{
    needs_destroy(entry->needs);
    entry->needs = NULL;
    reservation_forget(ledger, entry);
    preemptor_forget(ledger, entry);
    set_text(&entry->version, "");
}

void entry_seen_bound(struct ledger *ledger, struct entry *entry, struct pod *pod)
{
    struct booking *ours = &entry->booking, *seen = &pod->booking;
    entry->in_loan.seen_closing |= seen->closing;
    /* Anyone can make such a pod outside gpupack's namespace, so no new sharer is put at its mercy. One that an earlier
     * install left still keeps the card for those that it has. */
    if (seen->holder_key && ledger->holder_namespace && strcmp(pod->namespace, ledger->holder_namespace) != 0) {
        seen->holder_key = pod->made_as_holder ? seen->holder_key : 0;
        seen->closing = pod->made_as_holder;
    }
    if (entry->seen_bound && !ours->unreadable) {
        if (ours->holder_key && seen->closing && !ours->closing) {
            ours->closing = true;
            site_recount(ledger, entry->node);
        }
        if (ours->item_count)
            borrow_note_change(ledger, entry->node);
        /* Its devices are fixed for life, whatever is later done to its record. CPU and memory can be resized. */
        if (!seen->unreadable && (ours->cpu_milli != seen->cpu_milli || ours->memory_bytes != seen->memory_bytes)) {
            ours->cpu_milli = seen->cpu_milli;
            ours->memory_bytes = seen->memory_bytes;
            site_recount(ledger, entry->node);
            site_vacated(ledger, entry->node);
        }
        return;
    }
    bool as_booked =
        entry->state >= POD_BINDING && ours->unreadable == seen->unreadable && ours->item_count == seen->item_count;
    for (size_t i = 0; as_booked && i < ours->item_count; i++)
        as_booked = ours->items[i].key == seen->items[i].key;
    uint32_t before = entry_unbook(ledger, entry);
    entry_book(ledger, entry, site_add(ledger, pod->node_name), *seen, POD_BOUND);
    *seen = (struct booking){0};
    if (before != entry->node || !as_booked)
        site_vacated(ledger, before);
    if (entry->booking.holder_key)
        borrow_holder_seen(ledger, entry);
    entry->seen_bound = true;
    entry_forget_needs(ledger, entry);
    set_text(&entry->problem, pod->problem.text);
}

void entry_enqueue(struct entry *entry, struct entry **queue)
{
    if (entry->queue)
        DL_DELETE2(*entry->queue, entry, in_queue.prev, in_queue.next);
    entry->queue = queue;
    if (queue)
        DL_APPEND2(*queue, entry, in_queue.prev, in_queue.next);
}

void entry_book(struct ledger *ledger, struct entry *entry, uint32_t node, struct booking booking, enum pod_state state)
{
    entry->state = state;
    entry->node = node;
    booking.tentative = state <= POD_HELD || !ledger->holder_namespace;
    entry->booking = booking;
    borrow_note_change(ledger, node);
    if (state >= POD_HELD) {
        enum reach reach = entry->needs ? entry->needs->reach : REACH_NONE;
        uint64_t *arrivals = ledger->sites[node].arrival_epoch;
        arrivals[true] = ++ledger->epoch;
        arrivals[false] = reach ? ledger->epoch : arrivals[false];
        ledger->far_arrival_epoch = reach == REACH_CLUSTER ? ledger->epoch : ledger->far_arrival_epoch;
    }
    if (booking_has_device(&booking))
        ledger->least_priority = MIN(ledger->least_priority, entry->priority);
    plan_review(ledger, entry);
    entry->last_refusal = (struct verdict){0};
    DL_DELETE2(ledger->waiting, entry, on_node.prev, on_node.next);
    DL_APPEND2(ledger->sites[node].pods, entry, on_node.prev, on_node.next);
    node_book(&ledger->cluster.nodes[node], &booking);
    cluster_changed(&ledger->cluster, node);
}

void entry_set_state(struct ledger *ledger, struct entry *entry, enum pod_state state)
{
    entry->state = state;
    cluster_changed(&ledger->cluster, entry->node);
}

uint32_t entry_unbook(struct ledger *ledger, struct entry *entry)
{
    uint32_t node = entry->node;
    entry_enqueue(entry, NULL);
    if (node == NO_NODE)
        return node;
    DL_DELETE2(ledger->sites[node].pods, entry, on_node.prev, on_node.next);
    DL_APPEND2(ledger->waiting, entry, on_node.prev, on_node.next);
    booking_free(&entry->booking);
    entry->state = POD_WAITING;
    entry->node = NO_NODE;
    ledger->plans.count -= entry->planned;
    entry->planned = entry->awaits_card = false;
    plan_review(ledger, entry);
    site_recount(ledger, node);
    return node;
}

uint32_t site_add(struct ledger *ledger, const char *name)
{
    uint32_t node = cluster_add(&ledger->cluster, name);
    if (node == ledger->site_count)
        (void)APPEND(ledger->sites, ledger->site_count);
    return node;
}

void site_recount(struct ledger *ledger, uint32_t node)
{
    borrow_note_change(ledger, node);
    node_clear(&ledger->cluster.nodes[node]);
    for (const struct entry *entry = ledger->sites[node].pods; entry; entry = entry->on_node.next)
        node_book(&ledger->cluster.nodes[node], &entry->booking);
    cluster_changed(&ledger->cluster, node);
}

void site_vacated(struct ledger *ledger, uint32_t node)
{
    if (node == NO_NODE)
        return;
    struct site *site = &ledger->sites[node];
    site->gain_epoch = ++ledger->epoch;
    if (!ledger->cluster.nodes[node].inventory) {
        *APPEND(ledger->orphans.nodes, ledger->orphans.count) = node;
    } else if (!site->gained_room) {
        site->gained_room = true;
        *APPEND(ledger->gained.nodes, ledger->gained.count) = node;
    }
}

void sites_sweep(struct ledger *ledger)
{
    while (ledger->orphans.count) {
        uint32_t index = ledger->orphans.nodes[--ledger->orphans.count];
        const struct node *node = &ledger->cluster.nodes[index];
        struct site *site = &ledger->sites[index];
        if (node->name && !node->inventory && !site->pods) {
            cluster_remove(&ledger->cluster, index);
            site->lender = (struct lender){.due = site->lender.due};
        }
    }
}
