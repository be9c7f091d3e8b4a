#include "ledger/overuse.h"

#include "ledger/features.h"
#include "scoring/model/overuse.h"

enum {
    PERIOD_MS = 2000
};

struct round {
    uint32_t position; /* among the nodes */
    int64_t due_ms;
};

struct overuse overuse_describe(const struct ledger *ledger, const struct entry *entry, const struct booking_item *item)
{
    const struct node *node = &ledger->cluster.nodes[entry->node];
    int unit = node_unit(node, item->key);
    struct overuse found = {pod_ref_of(entry), "", overuse_used_mib(node->inventory, entry->key, unit),
                            item->amount.memory_mib};
    memcpy(found.card, node->inventory->units[unit].uuid, UUID_SIZE);
    return found;
}

/* A pod has a part once it has been told. */
bool overuse_take(struct ledger *ledger, int64_t now_ms, struct overuse *out)
{
    struct round *round = ledger->parts[OVERUSE];
    if (round->position >= ledger->cluster.node_count)
        *round = (struct round){.due_ms = now_ms + PERIOD_MS};
    if (now_ms < round->due_ms)
        return false;
    const struct node *node = &ledger->cluster.nodes[round->position];
    bool reported = node->inventory && node->inventory->use_count;
    for (struct entry *entry = ledger->nodes[round->position].pods; reported && entry; entry = entry->next) {
        const struct booking_item *item = overuse_find(node, entry->key, &entry->booking);
        if (item)
            tell(NODE_OVERUSED, (struct event){ledger, .node = round->position});
        if (!item || entry->parts[OVERUSE])
            continue;
        (void)POD_PART(entry, OVERUSE, struct link);
        *out = overuse_describe(ledger, entry, item);
        return true;
    }
    *out->pod.name = '\0';
    round->position++;
    return true;
}

const struct feature overuse_feature = {.ledger_part_bytes = sizeof(struct round)};
