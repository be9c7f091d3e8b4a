#include "ledger/views.h"

#include <stdlib.h>

#include "ledger/core.h"
#include "ledger/dra.h"
#include "ledger/waking.h"

static struct pod_view view_of(const struct ledger *ledger, const struct entry *entry)
{
    struct verdict refusal = refusal_noted(entry).verdict;
    struct booking booking = booking_copy(&entry->booking);
    dra_show_booking(ledger, entry, &booking);
    return (struct pod_view){.uid = copy_text(entry->uid),
                             .namespace = copy_text(entry->namespace),
                             .name = copy_text(entry->name),
                             .key = entry->key,
                             .state = entry->state,
                             .node = entry->node,
                             .booking = booking,
                             .problem = copy_text(entry->problem),
                             .has_needs = entry->needs,
                             .asked = entry->ranked || refusal.refusal,
                             .refusal = refusal};
}

struct pod_view ledger_view_pod(const struct ledger *ledger, const char *uid)
{
    const struct entry *entry = entry_find(ledger, uid);
    return entry ? view_of(ledger, entry) : (struct pod_view){.node = NO_NODE};
}

void pod_view_free(struct pod_view *view)
{
    free(view->uid);
    free(view->namespace);
    free(view->name);
    free(view->problem);
    booking_free(&view->booking);
}

struct pod_views ledger_view_node_pods(const struct ledger *ledger, uint32_t node)
{
    struct pod_views views = {0};
    for (const struct entry *entry = ledger->nodes[node].pods; entry; entry = entry->next) {
        if (!entry->booking.item_count && !entry->booking.unreadable &&
            ledger->cluster.nodes[node].own_closed != REFUSAL_DRA)
            continue;
        struct pod_view view = view_of(ledger, entry);
        if (view.booking.item_count || view.booking.unreadable)
            *APPEND(views.each, views.count) = view;
        else
            pod_view_free(&view);
    }
    return views;
}

static bool awaits_gpu(const struct entry *entry)
{
    return entry->needs ? request_wants_gpu(&entry->needs->request) : entry->problem != NULL;
}

struct pod_views ledger_view_pending(const struct ledger *ledger, const char *namespace, size_t most)
{
    struct pod_views views = {0};
    for (const struct entry *entry = ledger->waiting; entry && views.count < most; entry = entry->next)
        if (awaits_gpu(entry) && (!namespace || strcmp(entry->namespace, namespace) == 0))
            *APPEND(views.each, views.count) = view_of(ledger, entry);
    return views;
}

void pod_views_free(struct pod_views *views)
{
    for (size_t i = 0; i < views->count; i++)
        pod_view_free(&views->each[i]);
    free(views->each);
}

size_t ledger_pending_count(const struct ledger *ledger)
{
    size_t count = 0;
    for (const struct entry *entry = ledger->waiting; entry; entry = entry->next)
        count += awaits_gpu(entry);
    return count;
}

struct least_request ledger_least_request(const struct ledger *ledger)
{
    return recent_requests_least(&ledger->recent_requests);
}

struct left_out {
    const uint64_t *keys;
    size_t key_count, pod_count;
};

static bool is_kept(struct entry *entry, void *context)
{
    struct left_out *left_out = context;
    left_out->pod_count++;
    for (size_t i = 0; i < left_out->key_count; i++)
        if (left_out->keys[i] == entry->key)
            return false;
    return true;
}

size_t ledger_book_without(const struct ledger *ledger, uint32_t node, const uint64_t *keys, size_t key_count,
                           struct node *onto)
{
    struct left_out left_out = {keys, key_count, 0};
    node_rebook(ledger, node, onto, is_kept, &left_out);
    return left_out.pod_count;
}

const struct cluster *ledger_cluster(const struct ledger *ledger)
{
    return &ledger->cluster;
}

const char *ledger_uid_of(const struct ledger *ledger, const char *namespace, const char *name)
{
    for (size_t i = 0; i < ledger->pods.capacity; i++) {
        const struct entry *entry = ledger->pods.slots[i].pointer;
        if (entry && strcmp(entry->name, name) == 0 && strcmp(entry->namespace, namespace) == 0)
            return entry->uid;
    }
    return NULL;
}

struct query ledger_query(const struct ledger *ledger, const char *uid)
{
    return entry_query(ledger, entry_find(ledger, uid));
}
