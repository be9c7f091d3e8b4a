/* Looks for MIG layouts of idle cards. Each is tried with the real placement code, on a copy of the node. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json/tree.h"
#include "cli/whatif/suggest.h"
#include "scoring/model/mig.h"

enum {
    MAX_LAYOUTS = 8
};

/* Cards of one node, all cut into one profile. */
struct recut {
    uint32_t node;
    uint64_t cards; /* a bit for each position */
    struct mig_profile profile;
    int64_t pods;
};

static bool is_recut(const struct recut *recut, size_t card)
{
    return recut->cards >> card & 1;
}

/* The kubelet picks among a pool's units, so a pool with any pod may have it on this card. */
static bool is_idle(const struct node *node, size_t card, bool own)
{
    const struct inventory *inventory = node->inventory;
    /* The agent could see only part of such a card, so its profiles are unknown. */
    bool half_read = inventory->cards[card].estimated && inventory->cards[card].uuid[0];
    if (half_read || inventory->cards[card].health == HEALTH_BAD || own == (inventory->pool_count > 0))
        return false;
    for (size_t i = 0; i < node->device_count && own; i++)
        if ((size_t)node_card(node, &node->devices[i]) == card && node->devices[i].state != DEVICE_EMPTY)
            return false;
    for (size_t i = 0; i < inventory->unit_count; i++) {
        const struct unit *unit = &inventory->units[i];
        if (((size_t)unit->card == card || unit->estimated) && unit->pool >= 0 && node->pools[unit->pool].used)
            return false;
    }
    return true;
}

static int pool_for(struct inventory *inventory, const struct mig_profile *profile)
{
    struct pool_spec spec = {.replicas = 1, .isolation = inventory->most_isolation, .several_replicas = true};
    snprintf(spec.resource, sizeof spec.resource, "nvidia.com/mig-%s", profile->name.text);
    for (size_t i = 0; i < inventory->pool_count; i++)
        if (strcmp(inventory->pools[i].resource, spec.resource) == 0)
            return (int)i;
    *APPEND(inventory->pools, inventory->pool_count) = spec;
    return (int)inventory->pool_count - 1;
}

static void add_slices(struct inventory *inventory, size_t card, const struct mig_profile *profile, int pool)
{
    struct mig_layout layout = mig_fill(profile);
    for (int i = 0; i < layout.count; i++) {
        struct unit *unit = APPEND(inventory->units, inventory->unit_count);
        unit->memory_mib = profile->memory_mib;
        unit->compute = (int16_t)(FULL_COMPUTE * profile->name.compute_slices / profile->card_slices);
        unit->card = (int16_t)card;
        unit->pool = (int16_t)pool;
        snprintf(unit->uuid, sizeof unit->uuid, "what-if-%zu-%d", card, i);
        memcpy(unit->profile, profile->name.text, sizeof unit->profile);
        if (pool >= 0)
            inventory->pools[pool].allocatable += inventory->pools[pool].replicas;
    }
}

static struct inventory *recut_inventory(const struct inventory *old, const struct recut *recut)
{
    struct inventory *inventory = inventory_copy_host(old);
    for (size_t i = 0; i < old->pool_count; i++)
        *APPEND(inventory->pools, inventory->pool_count) = old->pools[i];
    int pool = old->pool_count ? pool_for(inventory, &recut->profile) : POOL_OWN;
    for (size_t card = 0; card < old->card_count; card++) {
        *APPEND(inventory->cards, inventory->card_count) = old->cards[card];
        for (const struct unit *unit = old->units; unit && unit < old->units + old->unit_count; unit++) {
            if ((size_t)unit->card == card && !is_recut(recut, card))
                *APPEND(inventory->units, inventory->unit_count) = *unit;
            else if ((size_t)unit->card == card && unit->pool >= 0)
                inventory->pools[unit->pool].allocatable -= old->pools[unit->pool].replicas;
        }
        if (is_recut(recut, card))
            add_slices(inventory, card, &recut->profile, pool);
    }
    return inventory;
}

static int64_t count_fitting(const struct misfit *misfit, const struct recut *recut, int64_t most)
{
    const struct ledger *ledger = misfit->source->ledger;
    struct inventory *inventory = recut_inventory(ledger_cluster(ledger)->nodes[recut->node].inventory, recut);
    if (inventory->unit_count > MAX_DEVICES || inventory->pool_count > MAX_POOLS) {
        inventory_destroy(inventory);
        return 0;
    }
    struct catalog catalog = ledger_cluster(ledger)->catalog;
    catalog.borrowing = false;
    struct node node = {0};
    node_set_inventory(&node, inventory, &catalog);
    ledger_book_without(ledger, recut->node, NULL, 0, &node);
    int64_t count = 0;
    struct placement placement;
    for (; count < most && fit_place(&(struct query){&policy_best_fit, misfit->request, 0}, &node, &placement);
         count++) {
        struct booking booking = fit_booking(misfit->request, &node, &placement);
        node_book(&node, &booking);
        booking_free(&booking);
    }
    node_free(&node);
    return count;
}

/* The one that takes the most pods, with the smallest profile and then the fewest cards. */
static struct recut best_recut(const struct misfit *misfit, uint32_t index, int64_t most)
{
    const struct node *node = &ledger_cluster(misfit->source->ledger)->nodes[index];
    const struct card *cards = node->inventory->cards;
    struct recut best = {0};
    for (int size = 0; size < MIG_MAX_PROFILES && best.pods < most; size++) {
        struct recut trial = {.node = index};
        for (size_t card = 0; card < node->inventory->card_count && best.pods < most; card++) {
            struct mig_profile profiles[MIG_MAX_PROFILES];
            if (!is_idle(node, card, misfit->request->container_count) ||
                size >= mig_card_profiles(&cards[card], profiles) ||
                (trial.cards && strcmp(trial.profile.name.text, profiles[size].name.text) != 0))
                continue;
            trial.profile = profiles[size];
            trial.cards |= (uint64_t)1 << card;
            trial.pods = count_fitting(misfit, &trial, most);
            best = trial.pods > best.pods ? trial : best;
        }
    }
    return best;
}

/* mig-parted wants every card named, so those that stay are written as they are. */
static json_t *write_config(const struct inventory *old, const struct recut *recut)
{
    struct inventory *inventory = recut_inventory(old, recut);
    AUTO_BUFFER text = {0};
    buffer_add_text(&text, "version: v1\nmig-configs:\n  what-if:\n");
    for (size_t card = 0; card < inventory->card_count; card++) {
        json_auto_t *counts = json_object();
        for (const struct unit *unit = inventory->units; unit && unit < inventory->units + inventory->unit_count;
             unit++)
            if ((size_t)unit->card == card && *unit->profile)
                json_object_set_new(counts, unit->profile,
                                    json_integer(json_integer_value(json_object_get(counts, unit->profile)) + 1));
        bool mig = is_recut(recut, card) || old->cards[card].mig;
        buffer_printf(&text, "    - devices: [%d]\n      mig-enabled: %s\n", old->cards[card].index,
                      mig ? "true" : "false");
        if (mig) {
            char *devices = must(json_dumps(counts, 0));
            buffer_printf(&text, "      mig-devices: %s\n", devices);
            free(devices);
        }
    }
    inventory_destroy(inventory);
    return json_string(text.data);
}

static json_t *show_recut(const struct node *node, const struct recut *recut)
{
    json_t *cards = json_array(), *starts = json_array();
    for (size_t card = 0; card < node->inventory->card_count; card++)
        if (is_recut(recut, card))
            json_array_append_new(cards, json_integer(node->inventory->cards[card].index));
    struct mig_layout layout = mig_fill(&recut->profile);
    for (int i = 0; i < layout.count; i++)
        json_array_append_new(starts, json_integer(layout.instances[i].start));
    return json_pack("{s:s, s:o, s:s, s:o, s:I, s:b, s:o}", "node", node->name, "cards", cards, "profile",
                     recut->profile.name.text, "starts", starts, "pods", (json_int_t)recut->pods, "needsMixedStrategy",
                     node->pool_count > 0, "config", write_config(node->inventory, recut));
}

json_t *suggest_layouts(const struct misfit *misfit)
{
    const struct cluster *cluster = ledger_cluster(misfit->source->ledger);
    json_t *layouts = json_array();
    int64_t left = request_wants_gpu(misfit->request) ? misfit->count : 0;
    for (uint32_t node = 0; node < cluster->node_count && left > 0 && json_array_size(layouts) < MAX_LAYOUTS; node++) {
        struct recut recut = misfit->admitted[node] ? best_recut(misfit, node, left) : (struct recut){0};
        if (recut.pods)
            json_array_append_new(layouts, show_recut(&cluster->nodes[node], &recut));
        left -= recut.pods;
    }
    return layouts;
}
