#include "ledger/unwired.h"

#include "ledger/features.h"

static void enlist(struct ledger *ledger, struct entry *entry)
{
    if (!entry->parts[UNWIRED])
        link_move(POD_PART(entry, UNWIRED, struct link), ledger->parts[UNWIRED]);
}

void unwired_add_dra_pods(struct ledger *ledger, uint64_t scheduler_key, bool plain_pods_too)
{
    for (struct entry *entry = ledger->waiting; entry; entry = entry->next) {
        const struct needs *needs = entry->needs;
        if (!needs || !entry->parked || needs->scheduler_key != scheduler_key || needs->request.container_count)
            continue;
        bool constrained = needs->models || needs->request.isolation || needs->request.min_memory_mib;
        if (!constrained &&
            (needs->request.flags & CLAIMS_ELSEWHERE || (plain_pods_too && needs->request.seat_request_count)))
            enlist(ledger, entry);
    }
}

bool unwired_take(struct ledger *ledger, struct pod_ref *out)
{
    struct link *first = ((struct list *)ledger->parts[UNWIRED])->first;
    if (!first)
        return false;
    link_move(first, NULL);
    *out = pod_ref_of(first->entry);
    return true;
}

void unwired_failed(struct ledger *ledger, const char *uid)
{
    struct entry *entry = entry_find(ledger, uid);
    if (entry && entry->parts[UNWIRED])
        link_move(entry->parts[UNWIRED], ledger->parts[UNWIRED]);
}

static void notice(const struct event *event)
{
    if (event->pod->unwired)
        enlist(event->ledger, event->entry);
}

const struct feature unwired_feature = {sizeof(struct list), .on = {[POD_RENEWED] = notice},
                                        .pod_part_ends = {[POD_PLACED] = true}};
