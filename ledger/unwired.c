#include "ledger/unwired.h"

#include "ledger/features.h"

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
    if (event->pod->unwired && !event->entry->parts[UNWIRED])
        link_move(POD_PART(event->entry, UNWIRED, struct link), event->ledger->parts[UNWIRED]);
}

const struct feature unwired_feature = {sizeof(struct list), .on = {[POD_RENEWED] = notice},
                                        .pod_part_ends = {[POD_PLACED] = true}};
