#include "agent/survey.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/node/node.h"
#include "base/json/tree.h"
#include "base/log.h"

enum {
    MEMORY_PARTS = 8
};

struct card_reading {
    const struct nvml *nvml;
    struct survey *survey;
    struct nv_device *handle;
    unsigned index, minor;
    char uuid[NV_TEXT_SIZE], model[NV_TEXT_SIZE];
    struct nv_memory memory;
    unsigned code; /* of the last call */
    struct error err;
};

static bool succeeds(struct card_reading *card, unsigned code, const char *doing)
{
    card->code = code;
    return nvml_check(card->nvml, code, doing, &card->err) == 0;
}

static void add_unit(struct survey *survey, struct nv_device *handle, const char *uuid)
{
    struct surveyed_unit *unit = APPEND(survey->units, survey->unit_count);
    unit->handle = handle;
    memcpy(unit->uuid, uuid, strlen(uuid));
    json_object_set_new(survey->uuids, uuid, json_string(uuid));
}

/* Another name for the unit that was added last. */
static void add_alias(struct survey *survey, json_t *alias)
{
    json_object_set_new(survey->uuids, json_string_value(alias),
                        json_string(survey->units[survey->unit_count - 1].uuid));
    json_decref(alias);
}

/* The number of gigabytes is worked out as the device plugin does it, so that the name matches its resource's. */
static json_t *profile_name(const struct card_reading *card, const struct nv_attributes *slice, const char *name)
{
    double card_mib = (double)card->memory.total_bytes / MIB;
    double gigabytes = round(ceil(slice->memory_mib / card_mib * MEMORY_PARTS) / MEMORY_PARTS * ceil(card_mib / 1024));
    const char *profile = strstr(name, "MIG "), *unit = profile ? strstr(profile, "gb") : NULL;
    char part[16] = "";
    if (slice->compute_slices < slice->instance_slices)
        snprintf(part, sizeof part, "%uc.", slice->compute_slices);
    return json_sprintf("%s%ug.%.0f%s", part, slice->instance_slices, gigabytes, unit ? unit : "gb");
}

static json_t *read_slice(struct card_reading *card, struct nv_device *handle, unsigned position)
{
    const struct nvml *nvml = card->nvml;
    char uuid[NV_TEXT_SIZE], name[NV_TEXT_SIZE];
    struct nv_attributes attributes;
    unsigned instance_id, compute_id;
    if (!succeeds(card, nvml->uuid(handle, uuid, sizeof uuid), "read a slice's UUID") ||
        !succeeds(card, nvml->name(handle, name, sizeof name), "read a slice's name") ||
        !succeeds(card, nvml->attributes(handle, &attributes), "read a slice's size") ||
        !succeeds(card, nvml->instance_id(handle, &instance_id), "read a slice's GPU instance") ||
        !succeeds(card, nvml->compute_id(handle, &compute_id), "read a slice's compute instance"))
        return NULL;
    add_unit(card->survey, handle, uuid);
    add_alias(card->survey, json_sprintf("%u:%u", card->index, position));
    add_alias(card->survey, json_sprintf("MIG-%s/%u/%u", card->uuid, instance_id, compute_id));
    add_alias(card->survey, json_sprintf("nvidia%u/gi%u", card->minor, instance_id));

    struct nv_instance *instance;
    struct nv_instance_info info;
    bool placed =
        nvml->instance(card->handle, instance_id, &instance) == NV_OK && nvml->instance_info(instance, &info) == NV_OK;
    return json_pack("{s:s, s:o, s:I, s:o*}", "uuid", uuid, "profile", profile_name(card, &attributes, name),
                     "memoryMiB", (json_int_t)attributes.memory_mib, "start", placed ? json_integer(info.start) : NULL);
}

static json_t *read_slices(struct card_reading *card)
{
    json_auto_t *slices = json_array();
    unsigned most;
    if (!succeeds(card, card->nvml->most_slices(card->handle, &most), "count slices"))
        return NULL;
    for (unsigned i = 0; i < most; i++) {
        struct nv_device *handle;
        unsigned code = card->nvml->slice(card->handle, i, &handle);
        if (code != NV_NOT_FOUND &&
            (!succeeds(card, code, "open a slice") || json_array_append_new(slices, read_slice(card, handle, i)) < 0))
            return NULL;
    }
    return json_incref(slices);
}

/* As GPU Feature Discovery spells it. */
static void spell_model(char *model)
{
    model[MODEL_SIZE - 1] = '\0';
    for (char *at = model; *at; at++)
        if (!isgraph((unsigned char)*at))
            *at = '-';
}

static json_t *read_card(struct card_reading *card)
{
    const struct nvml *nvml = card->nvml;
    card->memory.version = NV_MEMORY_VERSION;
    if (!succeeds(card, nvml->card(card->index, &card->handle), "open the card") ||
        !succeeds(card, nvml->uuid(card->handle, card->uuid, NV_TEXT_SIZE), "read the card's UUID") ||
        !succeeds(card, nvml->name(card->handle, card->model, NV_TEXT_SIZE), "read the card's name") ||
        !succeeds(card, nvml->memory(card->handle, &card->memory), "read the card's memory"))
        return NULL;
    if (nvml->minor(card->handle, &card->minor) != NV_OK)
        card->minor = card->index;
    spell_model(card->model);

    unsigned mig = 0, pending, code = nvml->mig_mode(card->handle, &mig, &pending);
    if (code != NV_NOT_SUPPORTED && !succeeds(card, code, "read the MIG mode"))
        return NULL;
    json_t *slices = mig ? read_slices(card) : NULL;
    if (mig && !slices)
        return NULL;
    if (!mig) {
        add_unit(card->survey, card->handle, card->uuid);
        add_alias(card->survey, json_sprintf("%u", card->index));
        add_alias(card->survey, json_sprintf("nvidia%u", card->minor));
    }
    return json_pack("{s:i, s:s, s:s, s:I, s:I, s:b, s:o*}", "index", card->index, "uuid", card->uuid, "model",
                     card->model, "memoryMiB", (json_int_t)(card->memory.total_bytes / MIB), "reservedMiB",
                     (json_int_t)howmany(card->memory.reserved_bytes, MIB), "healthy", true, "slices", slices);
}

void gpu_set_unhealthy(json_t *gpu, const char *reason)
{
    json_object_set_new(gpu, "healthy", json_false());
    json_object_set_new(gpu, "reason", json_string(reason));
}

json_t *inventory_document(json_t *gpus)
{
    return json_pack("{s:i, s:O}", "version", INVENTORY_VERSION, "gpus", gpus);
}

static bool is_valid(json_t *gpus, struct error *err)
{
    json_auto_t *document = inventory_document(gpus);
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

static json_t *recall_card(const struct card_reading *card, const json_t *known_gpus)
{
    tree_each_item (known, known_gpus) {
        if (tree_number(known, "index") != card->index)
            continue;
        json_t *gpu = json_deep_copy(known);
        json_object_del(gpu, "links");
        gpu_set_unhealthy(gpu, card->err.text);
        return gpu;
    }
    return NULL;
}

static void keep_name(struct survey *survey, const json_t *device)
{
    json_object_set(survey->uuids, tree_text(device, "uuid"), tree_get(device, "uuid"));
}

static int add_card(struct card_reading *card, const json_t *known_gpus, struct error *err)
{
    json_auto_t *gpu = read_card(card);
    if (!gpu && card->code == NV_NO_PERMISSION && card->handle)
        return error_set(err, "card %u: %s", card->index, card->err.text);
    if (!gpu) {
        card->handle = NULL;
        gpu = recall_card(card, known_gpus);
        keep_name(card->survey, gpu);
        tree_each_item (slice, tree_get(gpu, "slices"))
            keep_name(card->survey, slice);
    }
    if (!gpu || !make_valid(gpu, &card->err)) {
        log_warn("a card is left out", "error", card->err.text);
        return 0;
    }
    card->survey->cards[json_array_size(card->survey->gpus)] = card->handle;
    return json_array_append(card->survey->gpus, gpu);
}

static int add_cards(const struct nvml *nvml, const json_t *known_gpus, struct survey *survey, struct error *err)
{
    unsigned count;
    if (nvml_check(nvml, nvml->card_count(&count), "count the cards", err) < 0)
        return -1;
    if (count > MAX_CARDS)
        return error_set(err, "the machine has %u cards, and a node may have at most %d", count, MAX_CARDS);
    for (unsigned i = 0; i < count; i++)
        if (add_card(&(struct card_reading){.nvml = nvml, .survey = survey, .index = i}, known_gpus, err) < 0)
            return -1;
    survey_add_topology(nvml, survey);
    return is_valid(survey->gpus, err) ? 0 : error_wrap(err, "the inventory would be rejected");
}

int survey_take(const struct nvml *nvml, const json_t *known_gpus, struct survey *out, struct error *err)
{
    struct survey survey = {.gpus = json_array(), .uuids = json_object()};
    if (add_cards(nvml, known_gpus, &survey, err) < 0) {
        survey_free(&survey);
        return -1;
    }
    /* A pod still holds a card that has stopped answering, under whatever name. */
    if (out->uuids)
        json_object_update_missing(survey.uuids, out->uuids);
    survey_free(out);
    *out = survey;
    return 0;
}

void survey_free(struct survey *survey)
{
    json_decref(survey->gpus);
    json_decref(survey->uuids);
    free(survey->units);
    *survey = (struct survey){0};
}
