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
        if (!item || entry->parts[OVERUSE])
            continue;
        (void)POD_PART(entry, OVERUSE, struct link);
        int unit = node_unit(node, item->key);
        *out = (struct overuse){pod_ref_of(entry), "", overuse_used_mib(node->inventory, entry->key, unit),
                                item->amount.memory_mib};
        memcpy(out->card, node->inventory->units[unit].uuid, UUID_SIZE);
        return true;
    }
    *out->pod.name = '\0';
    round->position++;
    return true;
}

const struct feature overuse_feature = {.ledger_part_bytes = sizeof(struct round)};
