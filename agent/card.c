#include "agent/card.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json/tree.h"

enum {
    MEMORY_PARTS = 8,
    MAX_MEMINFO_BYTES = 64 * 1024,
};

static bool succeeds(struct card_reading *card, unsigned code, const char *doing)
{
    card->code = code;
    nvml_check(card->nvml, code, doing, &card->err);
    return code == NV_OK;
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

/* The number of gigabytes is worked out as the device plugin does it, so that the name matches its resource's.
 * That takes the card's size; without it, the driver's name for the slice serves. */
static json_t *profile_name(const struct card_reading *card, const struct nv_attributes *slice, const char *name)
{
    const char *profile = strstr(name, "MIG "), *unit = profile ? strstr(profile, "gb") : NULL;
    if (card->restricted)
        return json_string(profile ? profile + strlen("MIG ") : "");
    double card_mib = (double)card->memory.total_bytes / MIB;
    double gigabytes = round(ceil(slice->memory_mib / card_mib * MEMORY_PARTS) / MEMORY_PARTS * ceil(card_mib / 1024));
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
        !succeeds(card, nvml_try(card->nvml, attributes, handle, &attributes), "read a slice's size") ||
        !succeeds(card, nvml_try(card->nvml, instance_id, handle, &instance_id), "read a slice's GPU instance") ||
        !succeeds(card, nvml_try(card->nvml, compute_id, handle, &compute_id), "read a slice's compute instance"))
        return NULL;
    add_unit(card->survey, handle, uuid);
    card->sliced_mib += attributes.memory_mib * attributes.compute_slices / MAX(attributes.instance_slices, 1);
    add_alias(card->survey, json_sprintf("%u:%u", card->index, position));
    add_alias(card->survey, json_sprintf("MIG-%s/%u/%u", card->uuid, instance_id, compute_id));
    add_alias(card->survey, json_sprintf("nvidia%u/gi%u", card->minor, instance_id));

    struct nv_instance *instance;
    struct nv_instance_info info;
    bool placed = nvml_try(card->nvml, instance, card->handle, instance_id, &instance) == NV_OK &&
                  nvml_try(card->nvml, instance_info, instance, &info) == NV_OK;
    return json_pack("{s:s, s:o, s:I, s:o*}", "uuid", uuid, "profile", profile_name(card, &attributes, name),
                     "memoryMiB", (json_int_t)attributes.memory_mib, "start", placed ? json_integer(info.start) : NULL);
}

static json_t *read_slices(struct card_reading *card)
{
    json_auto_t *slices = json_array();
    unsigned most;
    if (!succeeds(card, nvml_try(card->nvml, most_slices, card->handle, &most), "count slices"))
        return NULL;
    for (unsigned i = 0; i < most; i++) {
        struct nv_device *handle;
        unsigned code = nvml_try(card->nvml, slice, card->handle, i, &handle);
        if (code != NV_NOT_FOUND &&
            (!succeeds(card, code, "open a slice") || json_array_append_new(slices, read_slice(card, handle, i)) < 0))
            return NULL;
    }
    return json_incref(slices);
}

/* As GPU Feature Discovery spells it: "Orin (nvgpu)" becomes Orin-nvgpu. */
static void spell_model(char *model)
{
    size_t length = 0;
    for (const char *at = model; *at && length < MODEL_SIZE - 1; at++) {
        if (isalnum((unsigned char)*at) || strchr("-_.", *at))
            model[length++] = *at;
        else if (*at == ' ' && length && at[1] && at[1] != ' ')
            model[length++] = '-';
    }
    model[length] = '\0';
}

/* GB10 and Jetson have no memory of their own, and CUDA gives the host's total as theirs. */
static bool take_host_memory(struct card_reading *card)
{
    AUTO_BUFFER path = {0};
    AUTO_BUFFER text = {0};
    buffer_printf(&path, "%s/meminfo", card->proc);
    if (buffer_add_file(&text, path.data, MAX_MEMINFO_BYTES, &card->err) < 0)
        return false;
    const char *total_kib = text.data ? after_prefix(text.data, "MemTotal:") : NULL;
    card->memory = (struct nv_memory){.total_bytes = total_kib ? strtoull(total_kib, NULL, 10) * 1024 : 0};
    card->integrated = true;
    return true;
}

static bool read_memory(struct card_reading *card)
{
    card->memory.version = NV_MEMORY_VERSION;
    unsigned code = nvml_try(card->nvml, memory, card->handle, &card->memory);
    if (nvml_lacks(code)) {
        struct nv_old_memory old = {0};
        code = nvml_try(card->nvml, old_memory, card->handle, &old);
        card->memory = (struct nv_memory){.total_bytes = old.total_bytes};
    }
    if (nvml_lacks(code))
        return take_host_memory(card);
    card->restricted = card->mig && code == NV_NO_PERMISSION;
    return card->restricted || succeeds(card, code, "read the card's memory");
}

static bool read_identity(struct card_reading *card)
{
    const struct nvml *nvml = card->nvml;
    if (!succeeds(card, nvml->card(card->index, &card->handle), "open the card") ||
        !succeeds(card, nvml->uuid(card->handle, card->uuid, NV_TEXT_SIZE), "read the card's UUID") ||
        !succeeds(card, nvml->name(card->handle, card->model, NV_TEXT_SIZE), "read the card's name"))
        return false;
    if (nvml_try(nvml, minor, card->handle, &card->minor) != NV_OK)
        card->minor = card->index;
    spell_model(card->model);
    unsigned mode = 0, pending, code = nvml_try(nvml, mig_mode, card->handle, &mode, &pending);
    card->mig = code == NV_OK && mode;
    return nvml_lacks(code) || succeeds(card, code, "read the MIG mode");
}

static void add_whole_unit(struct card_reading *card)
{
    add_unit(card->survey, card->handle, card->uuid);
    add_alias(card->survey, json_sprintf("%u", card->index));
    add_alias(card->survey, json_sprintf("nvidia%u", card->minor));
    if (card->integrated) /* the device plugin's name for a Jetson's GPU */
        add_alias(card->survey, json_string("tegra"));
}

json_t *card_read(struct card_reading *card)
{
    if (!read_identity(card) || !read_memory(card))
        return NULL;
    json_auto_t *slices = card->mig ? read_slices(card) : NULL;
    if (!card->mig)
        add_whole_unit(card);
    else if (!slices)
        return NULL;
    /* Slices that the container was not given are not listed, so to see none proves nothing. */
    if (card->restricted && !json_array_size(slices)) {
        card->code = NV_NO_PERMISSION;
        return NULL;
    }
    json_int_t memory_mib = card->restricted ? card->sliced_mib : card->memory.total_bytes / MIB;
    return json_pack("{s:i, s:s, s:s, s:I, s:I, s:o*, s:b, s:O*}", "index", card->index, "uuid", card->uuid, "model",
                     card->model, "memoryMiB", memory_mib, "reservedMiB",
                     (json_int_t)howmany(card->memory.reserved_bytes, MIB), "estimated",
                     card->restricted ? json_true() : NULL, "healthy", true, "slices", slices);
}
