/* Pods that kube-scheduler has shown us and the cluster has not. No delete event is sure to come for one, so it is
 * dropped in the end unless it is committed. */
#include "ledger/features.h"

enum {
    MEMORY_MS = 10 * 60 * 1000,
    MOST_PODS = 20000,
};

struct unlisted {
    struct link link; /* in the ledger's part, a list with the least lately offered first */
    int64_t forget_ms;
};

static void remember(const struct event *event)
{
    if (event->entry->listed)
        return;
    struct unlisted *unlisted = POD_PART(event->entry, UNLISTED, struct unlisted);
    link_move(&unlisted->link, event->ledger->parts[UNLISTED]);
    unlisted->forget_ms = event->now_ms + MEMORY_MS;
}

static void forget_old(const struct event *event)
{
    const struct list *pods = event->ledger->parts[UNLISTED];
    for (struct link *link = pods->first, *next; link; link = next) {
        if (((struct unlisted *)link)->forget_ms > event->now_ms && pods->count <= MOST_PODS)
            break;
        next = link->next;
        if (!state_is_committed(link->entry->state))
            entry_remove(event->ledger, link->entry);
    }
}

const struct feature unlisted_feature = {sizeof(struct list),
                                         .on = {[POD_OFFERED] = remember, [TIME_PASSED] = forget_old},
                                         .pod_part_ends = {[POD_LISTED] = true}};
