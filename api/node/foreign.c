/* api/node/foreign.c: signs that another scheduler's device plugin serves the node's cards. */
#include <stdio.h>
#include <stdlib.h>

#include "api/node/label.h"

#define HAMI_ANNOTATION "hami.io/node-nvidia-register"
#define OLD_HAMI_ANNOTATION "4pd.io/node-nvidia-register"
#define HAMI_VENDOR "NVIDIA-"

/* HAMi lists its cards as JSON or, in older releases, as "UUID,replicas,MiB,compute,model,…:" for each. */
static json_t *hami_cards(const char *text)
{
    json_t *cards = json_loads(text, 0, NULL);
    if (cards)
        return cards;
    cards = json_array();
    for (const char *at = text; *at; at += strcspn(at, ":"), at += *at != '\0') {
        char replicas[8], memory_mib[8], model[MODEL_SIZE];
        if (sscanf(at, "%*[^,:],%7[0-9],%7[0-9],%*[0-9],%63[-A-Za-z0-9 ]", replicas, memory_mib, model) == 3)
            json_array_append_new(cards, json_pack("{s:I, s:I, s:s}", "count", strtoll(replicas, NULL, 10), "devmem",
                                                   strtoll(memory_mib, NULL, 10), "type", model));
    }
    return cards;
}

static void describe_as_hami_does(struct label_facts *facts, const json_t *cards)
{
    const json_t *first = json_array_get(cards, 0);
    const char *model = tree_text(first, "type");
    facts->count = json_array_size(cards);
    facts->replicas = MIN(MAX(tree_number(first, "count"), 1), MAX_REPLICAS);
    facts->sharing = facts->replicas > 1 ? SHARING_TIME_SLICING : SHARING_NONE;
    if (facts->model[0])
        return;
    model = after_prefix(model, HAMI_VENDOR) ?: model;
    for (size_t i = 0; i < MODEL_SIZE - 1 && model[i]; i++)
        facts->model[i] = model[i] > ' ' && model[i] <= '~' ? model[i] : '-';
    facts->memory_mib = MIN(MAX(tree_number(first, "devmem"), 0), MAX_DEVICE_MIB);
}

/* HAMi can give its resource any name. */
static bool has_other_resource_of(const json_t *status, int64_t capacity)
{
    tree_each_member (name, value, tree_get(status, "capacity"))
        if (strchr(name, '/') && !is_seat_resource(name) &&
            strtoll(tree_scalar_text(value) ?: "", NULL, 10) == capacity)
            return true;
    return false;
}

/* The annotation outlives HAMi, so it counts only while a resource has the capacity that it describes. */
void hami_annotation_read(struct node_reading *reading, const json_t *annotations, const json_t *status)
{
    const char *key = tree_get(annotations, HAMI_ANNOTATION) ? HAMI_ANNOTATION : OLD_HAMI_ANNOTATION;
    if (!tree_get(annotations, key))
        return;
    json_auto_t *cards = hami_cards(tree_text(annotations, key));
    int64_t replicas = 0, capacity = 0;
    tree_each_item (card, cards)
        replicas += MIN(MAX(tree_number(card, "count"), 0), MAX_REPLICAS);
    for (size_t i = 0; i < reading->pool_count; i++)
        capacity += reading->inventory->pools[i].allocatable ? reading->advertised[i].capacity : 0;
    if (replicas && has_other_resource_of(status, replicas))
        reading->foreign_sign = key;
    if (!reading->plugin_present || (replicas && capacity && replicas != capacity))
        return;
    reading->foreign_sign = key;
    reading->pools_are_foreign = true;
    if (replicas && json_array_size(cards) <= MAX_CARDS)
        describe_as_hami_does(&reading->facts[WHOLE_GPU_FACTS], cards);
}

void foreign_resources_read(struct node_reading *reading, const json_t *status)
{
    json_t *amounts = tree_get(status, "capacity") ?: tree_get(status, "allocatable");
    tree_each_member (name, value, amounts) {
        struct scalar_text spare;
        const char *amount = tree_scalar(value, &spare);
        if (!amount || strcmp(amount, "0") == 0)
            continue;
        if (is_foreign_resource(name))
            reading->foreign_sign = name;
        else if (is_renamed_gpu_resource(name))
            reading->renamed_resource = name;
    }
}

void foreign_close(struct node_reading *reading)
{
    struct inventory *inventory = reading->inventory;
    const char *sign = reading->foreign_sign ?: reading->renamed_resource;
    if (reading->foreign_sign)
        inventory_warn(inventory, "Another scheduler's device plugin serves the GPUs (%s), so gpupack hands out %s.",
                       quotable(sign), reading->pools_are_foreign || !inventory->pool_count ? "none" : "no fractions");
    else if (sign)
        inventory_warn(inventory,
                       "A device plugin serves GPUs as %s. gpupack counts those, but cannot tell which cards they are "
                       "on, so it hands out no fractions.",
                       quotable(sign));
    if (sign)
        inventory->own_closed = REFUSAL_FOREIGN_PLUGIN;
    for (size_t i = 0; reading->pools_are_foreign && i < inventory->pool_count; i++)
        inventory->pools[i].closed = REFUSAL_FOREIGN_PLUGIN;
    inventory->foreign = reading->pools_are_foreign || (reading->plugin_present && reading->over_limit);
}
