#include "ledger/news.h"

#include <stdlib.h>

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
    struct entry *entry = entry_find(ledger, pod->uid) ?: entry_add(ledger, pod);
    entry->priority = pod->priority;
    entry->terminating |= pod->terminating;
    if (pod->traits && (*pod->node_name || !entry->seen_bound)) {
        free(entry->traits);
        entry->traits = pod->traits;
        pod->traits = NULL;
    }
    /* News that a committed pod is unbound changes nothing, since it may be older than our Binding. */
    if (!state_is_committed(entry->state) && !*pod->node_name && !looks_older(pod->version, entry->version)) {
        needs_destroy(entry->needs);
        entry->needs = pod->needs;
        pod->needs = NULL;
        entry->owner_key = pod->owner_key;
        set_text(&entry->problem, pod->problem.text);
        set_text(&entry->version, pod->version);
        entry->parked = pod->gated || pod->unschedulable;
        entry->nomination = pod->nomination;
        tell(POD_RENEWED, (struct event){ledger, entry, entry->node, .pod = pod});
    }
    tell(POD_NEWS, (struct event){ledger, entry, entry->node, .pod = pod});
    return entry;
}

struct entry *entry_offered(struct ledger *ledger, struct pod *pod, int64_t now_ms)
{
    time_passed(ledger, now_ms);
    struct entry *entry = entry_update(ledger, pod);
    tell(POD_OFFERED, (struct event){ledger, entry, .now_ms = now_ms});
    return entry;
}

void entry_listed(struct ledger *ledger, struct entry *entry)
{
    entry->listed = true;
    entry->list_number = ledger->pod_lists;
    tell(POD_LISTED, (struct event){ledger, .entry = entry});
}

/* Its devices are fixed for life, whatever is later done to its record. It can be resized, or told to end. */
static void follow_changes(struct ledger *ledger, struct entry *entry, const struct booking *seen)
{
    struct booking *ours = &entry->booking;
    if (seen->unreadable || (ours->cpu_milli == seen->cpu_milli && ours->memory_bytes == seen->memory_bytes &&
                             ours->seated_key == seen->seated_key))
        return;
    ours->seated_key = seen->seated_key;
    ours->cpu_milli = seen->cpu_milli;
    ours->memory_bytes = seen->memory_bytes;
    node_recount(ledger, entry->node);
    node_gained(ledger, entry->node);
}

void entry_seen_bound(struct ledger *ledger, struct entry *entry, struct pod *pod)
{
    struct booking *ours = &entry->booking, *seen = &pod->booking;
    if (entry->seen_bound && !ours->unreadable) {
        follow_changes(ledger, entry, seen);
        return;
    }
    bool as_booked = state_is_committed(entry->state) && ours->unreadable == seen->unreadable &&
                     ours->item_count == seen->item_count;
    for (size_t i = 0; as_booked && i < ours->item_count; i++)
        as_booked = ours->items[i].key == seen->items[i].key;
    uint32_t before = entry_unbook(ledger, entry);
    entry_book(ledger, entry, node_add(ledger, pod->node_name), *seen, POD_BOUND);
    *seen = (struct booking){0};
    if (before != entry->node || !as_booked)
        node_gained(ledger, before);
    entry->seen_bound = true;
    entry_placed(ledger, entry);
    set_text(&entry->problem, pod->problem.text);
}

void time_passed(struct ledger *ledger, int64_t now_ms)
{
    tell(TIME_PASSED, (struct event){ledger, .now_ms = now_ms});
    nodes_sweep(ledger);
}
