#include "report/summary.h"

#include <stdlib.h>

static void add_card(struct summary *summary, const struct card_figures *card)
{
    struct capacity *model = &summary->models[card->model];
    bool too_small = card->leftover && least_request_exceeds(summary->least_request, card->largest, card->memory_mib);
    model->gpus++;
    model->unhealthy_gpus += card->unhealthy;
    model->borrowed_gpus += card->borrowed;
    model->memory_mib += card->memory_mib;
    model->booked_mib += card->booked_mib;
    model->stranded_mib += card->stranded_mib;
    *(too_small ? &model->stranded_mib : &model->free_mib) += card->free_mib;
    model->largest.memory_mib = MAX(model->largest.memory_mib, card->largest.memory_mib);
    model->largest.compute = MAX(model->largest.compute, card->largest.compute);
}

static void add_pod(struct summary *summary, const struct pod_figures *pod)
{
    summary->pods[pod->state]++;
    summary->overusing_pods += pod->overuses;
    struct key_slot *slot = key_map_add(&summary->namespaces, pod->namespace_key);
    if (!slot->pointer)
        slot->pointer = NEW(struct namespace_use);
    struct namespace_use *use = slot->pointer;
    use->name = pod->namespace;
    use->pods++;
    use->memory_mib += pod->memory_mib;
}

void summary_add(struct summary *summary, const struct node_figures *node)
{
    uint8_t idle_gpus[MAX_MODELS] = {0};
    summary->nodes++;
    for (size_t i = 0; i < node->card_count; i++) {
        const struct card_figures *card = &node->cards[i];
        struct capacity *model = &summary->models[card->model];
        add_card(summary, card);
        idle_gpus[card->model] += card->idle;
        model->most_idle_gpus = MAX(model->most_idle_gpus, idle_gpus[card->model]);
    }
    for (size_t i = 0; i < node->pod_count; i++)
        add_pod(summary, &node->pods[i]);
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < summary->namespaces.capacity; i++)
        free(summary->namespaces.slots[i].pointer);
    key_map_free(&summary->namespaces);
}

static json_t *capacity_tree(const struct capacity *capacity)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "gpus", capacity->gpus, "memoryMiB", capacity->memory_mib,
                     "bookedMemoryMiB", capacity->booked_mib, "freeMemoryMiB", capacity->free_mib, "strandedMemoryMiB",
                     capacity->stranded_mib);
}

static int by_model(const void *a, const void *b, void *table)
{
    const struct model_table *models = table;
    return strcmp(models->names[*(const uint8_t *)a], models->names[*(const uint8_t *)b]);
}

static json_t *models_tree(const struct summary *summary, struct capacity *total)
{
    uint8_t order[MAX_MODELS];
    size_t count = 0;
    for (size_t model = 0; model < MAX_MODELS; model++)
        if (summary->models[model].gpus)
            order[count++] = model;
    qsort_r(order, count, sizeof *order, by_model, (void *)summary->model_names);
    json_t *models = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct capacity *model = &summary->models[order[i]];
        json_t *shown = json_pack("{s:s?}", "model", order[i] ? summary->model_names->names[order[i]] : NULL);
        json_object_update_new(shown, capacity_tree(model));
        json_object_set_new(shown, "largest",
                            json_pack("{s:i, s:i, s:i}", "memoryMiB", model->largest.memory_mib, "compute",
                                      model->largest.compute, "gpus", model->most_idle_gpus));
        json_array_append_new(models, shown);
        total->gpus += model->gpus;
        total->memory_mib += model->memory_mib;
        total->booked_mib += model->booked_mib;
        total->free_mib += model->free_mib;
        total->stranded_mib += model->stranded_mib;
    }
    return models;
}

static int by_most_memory(const void *a, const void *b)
{
    const struct namespace_use *one = a, *other = b;
    if (one->memory_mib != other->memory_mib)
        return one->memory_mib > other->memory_mib ? -1 : 1;
    return strcmp(one->name, other->name);
}

static json_t *namespaces_tree(const struct key_map *map)
{
    struct namespace_use *uses = new_array(map->count, sizeof *uses);
    size_t count = 0;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            uses[count++] = *(const struct namespace_use *)map->slots[i].pointer;
    qsort(uses, count, sizeof *uses, by_most_memory);
    json_t *namespaces = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(namespaces, json_pack("{s:s, s:I, s:I}", "namespace", uses[i].name, "pods", uses[i].pods,
                                                    "memoryMiB", uses[i].memory_mib));
    free(uses);
    return namespaces;
}

json_t *summary_tree(const struct summary *summary, bool may_see_pods)
{
    const json_int_t *pods = summary->pods;
    struct capacity total = {0};
    json_t *models = models_tree(summary, &total);
    json_t *tree =
        json_pack("{s:b, s:I, s:I, s:I, s:I, s:I}", "leading", summary->leading, "nodes", summary->nodes, "pods",
                  pods[SHOWN_BINDING] + pods[SHOWN_BOUND], "heldPods", pods[SHOWN_RESERVED] + pods[SHOWN_HELD],
                  "pendingPods", summary->pending_pods, "overusingPods", summary->overusing_pods);
    json_object_update_new(tree, capacity_tree(&total));
    json_object_set_new(tree, "models", models);
    json_object_set_new(tree, "namespaces", may_see_pods ? namespaces_tree(&summary->namespaces) : json_array());
    return tree;
}
