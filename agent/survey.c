#include "agent/survey.h"

#include <linux/capability.h>
#include <stdlib.h>

#include "agent/card.h"
#include "api/node/node.h"
#include "base/json/tree.h"

enum {
    MAX_STATUS_BYTES = 64 * 1024
};

void gpu_set_unhealthy(json_t *gpu, const char *reason)
{
    json_object_set_new(gpu, "healthy", json_false());
    json_object_set_new(gpu, "reason", json_string(reason));
}

json_t *inventory_document(json_t *gpus, json_t *unread)
{
    return json_pack("{s:i, s:O, s:O*}", "version", INVENTORY_VERSION, "gpus", gpus, "unread",
                     json_array_size(unread) ? unread : NULL);
}

static bool is_valid(json_t *gpus, struct error *err)
{
    json_auto_t *document = inventory_document(gpus, NULL);
    return inventory_document_check(document, err) == 0;
}

/* One card that the extender rejects would lose it the whole node, so such a card gives up its slices' positions, and
 * then its slices. False if even that does not help. */
static bool make_valid(json_t *gpu, struct error *err)
{
    json_auto_t *alone = json_pack("[O]", gpu);
    json_t *slices = tree_get(gpu, "slices");
    if (is_valid(alone, err))
        return true;
    tree_each_item (slice, slices)
        json_object_del(slice, "start");
    if (is_valid(alone, err))
        return true;
    json_array_clear(slices);
    gpu_set_unhealthy(gpu, "gpupack does not understand its MIG layout");
    return is_valid(alone, err);
}

static bool is_at_another_index(const struct card_reading *card, const char *uuid)
{
    struct nv_device *other;
    char found[NV_TEXT_SIZE];
    for (unsigned i = 0; i < card->survey->card_count; i++)
        if (i != card->index && card->nvml->card(i, &other) == NV_OK &&
            card->nvml->uuid(other, found, sizeof found) == NV_OK && strcmp(found, uuid) == 0)
            return true;
    return false;
}

/* A card that gives no UUID is known by its index, unless the cards have been renumbered. */
static const json_t *find_known(const struct card_reading *card, const json_t *known_gpus)
{
    if (card->uuid[0])
        return tree_find(known_gpus, "uuid", card->uuid);
    tree_each_item (known, known_gpus)
        if (tree_number(known, "index") == card->index && !is_at_another_index(card, tree_text(known, "uuid")))
            return known;
    return NULL;
}

static json_t *as_failed(const struct card_reading *card, const json_t *known)
{
    json_t *gpu = json_deep_copy(known);
    json_object_del(gpu, "links");
    json_object_set_new(gpu, "index", json_integer(card->index));
    gpu_set_unhealthy(gpu, card->err.text);
    return gpu;
}

static void keep_names(struct survey *survey, const json_t *gpu)
{
    json_object_set(survey->uuids, tree_text(gpu, "uuid"), tree_get(gpu, "uuid"));
    tree_each_item (slice, tree_get(gpu, "slices"))
        json_object_set(survey->uuids, tree_text(slice, "uuid"), tree_get(slice, "uuid"));
}

/* Never asks for what is already set. Only a privileged agent has CAP_SYS_MODULE. */
static const char *refusal_reason(const char *proc)
{
    AUTO_BUFFER path = {0};
    AUTO_BUFFER status = {0};
    buffer_printf(&path, "%s/self/status", proc);
    buffer_add_file(&status, path.data, MAX_STATUS_BYTES, &(struct error){0});
    const char *line = status.data ? strstr(status.data, "CapEff:") : NULL;
    if (line && strtoull(line + strlen("CapEff:"), NULL, 16) >> CAP_SYS_MODULE & 1)
        return "refused despite privilege; set the chart's agent.device=management.nvidia.com/gpu=all";
    return "the agent lacks permission; set the chart's agent.privileged=true";
}

static void add_unread(const struct card_reading *card)
{
    const char *reason = card->code == NV_NO_PERMISSION ? refusal_reason(card->proc) : card->err.text;
    json_array_append_new(card->survey->unread,
                          json_pack("{s:i, s:s*, s:s*, s:o*, s:s}", "index", card->index, "uuid",
                                    card->uuid[0] ? card->uuid : NULL, "model", card->model[0] ? card->model : NULL,
                                    "mig", card->mig ? json_true() : NULL, "reason", reason));
}

/* Leaves the list as it was if the extender would reject it with this card. */
static bool add_listed(struct card_reading *card, json_t *gpu)
{
    json_t *gpus = card->survey->gpus;
    size_t position = json_array_size(gpus);
    if (!make_valid(gpu, &card->err))
        return false;
    json_array_append(gpus, gpu);
    if (!is_valid(gpus, &card->err)) {
        json_array_remove(gpus, position);
        return false;
    }
    card->survey->cards[position] = card->handle;
    return true;
}

static void note_restriction(const struct card_reading *card, const json_t *gpu)
{
    json_t *slices = json_array();
    tree_each_item (slice, tree_get(gpu, "slices"))
        json_array_append(slices, tree_get(slice, "uuid"));
    json_object_set_new(card->survey->restricted, card->uuid, slices);
}

static void add_card(struct card_reading *card, const json_t *known_gpus)
{
    json_auto_t *gpu = card_read(card);
    if (card->restricted)
        note_restriction(card, gpu);
    if (!gpu) {
        const json_t *known = find_known(card, known_gpus);
        keep_names(card->survey, known);
        card->handle = NULL;
        /* To be refused says nothing against the card. */
        gpu = known && card->code != NV_NO_PERMISSION ? as_failed(card, known) : NULL;
    }
    if (!gpu || !add_listed(card, gpu))
        add_unread(card);
}

static unsigned add_cards(const struct nvml *nvml, const char *proc, const json_t *known_gpus, struct survey *survey,
                          struct error *err)
{
    unsigned code = nvml->card_count(&survey->card_count);
    if (nvml_check(nvml, code, "count the cards", err) < 0)
        return code;
    /* A container that was given no devices finds none, whatever the machine has. */
    if (survey->card_count == 0 || survey->card_count > MAX_CARDS) {
        error_format(err, NVML_LIBRARY " finds %u cards, and a GPU node has 1 to %d", survey->card_count, MAX_CARDS);
        return NV_NOT_FOUND;
    }
    for (unsigned i = 0; i < survey->card_count; i++) {
        struct card_reading card = {.nvml = nvml, .proc = proc, .survey = survey, .index = i};
        add_card(&card, known_gpus);
        if (nvml_lost_driver(card.code)) {
            *err = card.err;
            return card.code;
        }
    }
    survey_add_topology(nvml, survey);
    return NV_OK;
}

unsigned survey_take(const struct nvml *nvml, const char *proc, const json_t *known_gpus, struct survey *out,
                     struct error *err)
{
    struct survey survey = {
        .gpus = json_array(), .unread = json_array(), .restricted = json_object(), .uuids = json_object()};
    unsigned code = add_cards(nvml, proc, known_gpus, &survey, err);
    if (code != NV_OK) {
        survey_free(&survey);
        return code;
    }
    /* A pod still holds a card that has stopped answering, under whatever name. */
    if (out->uuids)
        json_object_update_missing(survey.uuids, out->uuids);
    survey_free(out);
    *out = survey;
    return NV_OK;
}

void survey_free(struct survey *survey)
{
    json_decref(survey->gpus);
    json_decref(survey->unread);
    json_decref(survey->restricted);
    json_decref(survey->uuids);
    free(survey->units);
    *survey = (struct survey){0};
}
