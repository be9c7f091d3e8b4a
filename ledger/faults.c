#include "ledger/faults.h"

#include <stdio.h>

#include "ledger/features.h"

/* A node with a failed card. */
struct faulty {
    struct link link;         /* in the ledger's part, a list, while it has news */
    uint64_t told[MAX_CARDS]; /* for each card, the key of the failure that it was told of; or 0 */
};

static uint64_t failure_key(const struct inventory *inventory, size_t position)
{
    const struct card *card = inventory && position < inventory->card_count ? &inventory->cards[position] : NULL;
    return card && card->health == HEALTH_BAD ? key_of(card->uuid) : 0;
}

static bool is_on_card(const struct inventory *inventory, const struct entry *entry, size_t card)
{
    if (!state_is_committed(entry->state) || entry->booking.holder_key)
        return false;
    for (size_t i = 0; i < entry->booking.item_count; i++)
        if (entry->booking.items[i].card_key == key_of(inventory->cards[card].uuid))
            return true;
    uint64_t pod_key = pod_name_key(entry->namespace, entry->name);
    for (const struct holding *each = inventory->holdings;
         each && each < inventory->holdings + inventory->holding_count; each++)
        if (each->pod_key == pod_key && (size_t)inventory->units[each->unit].card == card)
            return true;
    return false;
}

bool faults_take(struct ledger *ledger, struct fault_notice *out)
{
    for (struct list *due = ledger->parts[FAULTS]; due->first; link_move(due->first, NULL)) {
        struct faulty *faulty = (struct faulty *)due->first;
        const struct node *node = &ledger->cluster.nodes[faulty->link.node];
        for (size_t card = 0; card < MAX_CARDS; card++) {
            uint64_t key = failure_key(node->inventory, card), told = faulty->told[card];
            faulty->told[card] = key;
            if (!key || key == told)
                continue;
            *out = (struct fault_notice){.card = node->inventory->cards[card]};
            snprintf(out->node, sizeof out->node, "%s", node->name);
            for (const struct entry *entry = ledger->nodes[faulty->link.node].pods; entry; entry = entry->next)
                if (is_on_card(node->inventory, entry, card))
                    *APPEND(out->pods, out->pod_count) = pod_ref_of(entry);
            return true;
        }
    }
    return false;
}

static void look_for_faults(const struct event *event)
{
    const struct inventory *inventory = event->ledger->cluster.nodes[event->node].inventory;
    bool any = false;
    for (size_t card = 0; inventory && card < inventory->card_count; card++)
        any |= inventory->cards[card].health == HEALTH_BAD;
    if (any)
        link_move(&NODE_PART(event->ledger, event->node, FAULTS, struct faulty)->link, event->ledger->parts[FAULTS]);
    else
        part_drop(&event->ledger->nodes[event->node].parts[FAULTS]);
}

const struct feature faults_feature = {sizeof(struct list), .on = {[NODE_DESCRIBED] = look_for_faults}};
