#include "api/pod/record.h"

#include <stdio.h>

#include "api/pod/keys.h"
#include "api/pod/limiter.h"
#include "base/json/tree.h"

enum {
    RECORD_VERSION = 1,
    FRACTION_STEPS = 10000,
    /* What a limited container's fraction leaves of its share, for a context and what frameworks do not count. */
    SPARE_MIB = 512,
    SPARE_STEPS = 300,
    LEAST_LIMITED_STEPS = 5000,
};

static void annotate(json_t *annotations, const char *prefix, const char *container, json_t *value)
{
    char key[128];
    snprintf(key, sizeof key, "%s%s", prefix, container);
    json_object_set_new(annotations, key, value);
}

/* A slice, or all of a card, leaves no neighbour to protect. */
static bool takes_part_of_a_card(size_t container, const struct node *node, const struct placement *placement)
{
    for (size_t i = 0; i < placement->container_share_count; i++) {
        const struct share *share = &placement->container_shares[i];
        const struct device *device = &node->devices[share->device];
        if (share->container == container && !device->slice && share->amount.memory_mib < device->memory_mib)
            return true;
    }
    return false;
}

/* Programs multiply the fraction by the card's size, which under a limit is the share. vLLM will not start unless that
 * much is free beside its context. */
static int64_t limited_steps(int64_t share_mib)
{
    return MAX((share_mib - SPARE_MIB) * FRACTION_STEPS / MAX(share_mib, 1) - SPARE_STEPS, LEAST_LIMITED_STEPS);
}

/* Returns the container's entry in the record, and adds the annotations that its environment points at. */
static json_t *encode_container(const struct needs *needs, size_t wanted, const struct node *node,
                                const struct placement *placement, const char *device_prefix, json_t *annotations)
{
    const char *name = needs->container_names[wanted];
    bool reads_limits = needs->limited >> wanted & 1,
         limited = reads_limits && takes_part_of_a_card(wanted, node, placement);
    json_t *devices = json_array();
    AUTO_BUFFER visible = {0};
    AUTO_BUFFER limits = {0};
    int64_t least_mib = MAX_DEVICE_MIB, least_fraction = FRACTION_STEPS;
    for (size_t i = 0; i < placement->container_share_count; i++) {
        const struct share *share = &placement->container_shares[i];
        if (share->container != wanted)
            continue;
        const struct device *device = &node->devices[share->device];
        const struct unit *unit = &node->inventory->units[device->unit];
        const struct card *card = &node->inventory->cards[unit->card];
        json_array_append_new(devices, json_pack("{s:s, s:s*, s:i, s:i}", "uuid", unit->uuid, "card",
                                                 device->slice ? card->uuid : NULL, "memoryMiB",
                                                 share->amount.memory_mib, "compute", share->amount.compute));
        buffer_printf(&visible, "%s%s%s", visible.length ? "," : "", device_prefix, unit->uuid);
        int64_t total_mib = device->slice ? unit->memory_mib : card->memory_mib;
        least_mib = MIN(least_mib, share->amount.memory_mib);
        least_fraction = MIN(least_fraction, (int64_t)share->amount.memory_mib * FRACTION_STEPS / total_mib);
        if (limited)
            buffer_printf(&limits, "%s %d\n", unit->uuid, share->amount.memory_mib);
    }
    if (limited)
        least_fraction = limited_steps(least_mib);
    if (reads_limits)
        annotate(annotations, ANNOTATION_LIMITS, name, json_string(limited ? limits.data : ""));
    annotate(annotations, ANNOTATION_DEVICES, name, json_string(visible.data));
    annotate(annotations, ANNOTATION_MEMORY_MIB, name, json_sprintf("%d", (int)least_mib));
    annotate(annotations, ANNOTATION_MEMORY_FRACTION, name,
             json_sprintf("%.4g", (double)least_fraction / FRACTION_STEPS));
    return json_pack("{s:s, s:o}", "name", name, "devices", devices);
}

json_t *record_encode(const struct needs *needs, const struct node *node, const struct placement *placement,
                      const char *device_prefix)
{
    json_t *annotations = json_object();
    if (!request_wants_gpu(&needs->request))
        return annotations;
    json_t *containers = json_array();
    for (size_t i = 0; i < needs->plugin_use_count; i++) {
        const struct plugin_use *use = &needs->plugin_uses[i];
        json_array_append_new(containers, json_pack("{s:s, s:s, s:I}", "name", use->container, "resource",
                                                    use->resource, "count", (json_int_t)use->seats));
    }
    for (size_t i = 0; i < needs->request.container_count; i++)
        json_array_append_new(containers, encode_container(needs, i, node, placement, device_prefix, annotations));
    json_auto_t *record = json_pack("{s:i, s:o}", "version", RECORD_VERSION, "containers", containers);
    AUTO_BUFFER text = {0};
    tree_write(record, &text);
    json_object_set_new(annotations, ANNOTATION_ALLOCATION, json_string(text.data));
    return annotations;
}

void record_add_limiter(json_t *annotations, const struct needs *needs, const char *uid, json_t *architecture)
{
    json_object_set(annotations, ANNOTATION_ARCHITECTURE, architecture);
    for (size_t i = 0; i < needs->request.container_count; i++)
        if (needs->limited >> i & 1)
            annotate(annotations, ANNOTATION_CONTAINER, needs->container_names[i],
                     json_sprintf("%s/%s", uid, needs->container_names[i]));

    /* The check has the devices of the first fraction. NVIDIA's NRI plugin needs them under the check's own name. */
    for (size_t i = 0; i < needs->request.container_count; i++) {
        if (is_fraction(&needs->request.containers[i])) {
            char key[128];
            snprintf(key, sizeof key, ANNOTATION_DEVICES "%s", needs->container_names[i]);
            json_object_set(annotations, ANNOTATION_DEVICES CHECK_CONTAINER, json_object_get(annotations, key));
            return;
        }
    }
}

void record_add_cdi(json_t *annotations)
{
    json_auto_t *added = json_object();
    tree_each_member (key, value, annotations) {
        const char *container = after_prefix(key, ANNOTATION_DEVICES);
        if (container && strlen(container) <= MAX_CDI_CONTAINER_NAME)
            annotate(added, ANNOTATION_CDI, container, json_incref(value));
    }
    json_object_update(annotations, added);
}

void record_strip(json_t *annotations)
{
    json_auto_t *written = json_object();
    tree_each_member (key, value, annotations)
        if (strcmp(key, ANNOTATION_ALLOCATION) == 0 || after_prefix(key, ANNOTATION_DEVICES) ||
            after_prefix(key, ANNOTATION_MEMORY_MIB) || after_prefix(key, ANNOTATION_MEMORY_FRACTION) ||
            after_prefix(key, ANNOTATION_LIMITS) || after_prefix(key, ANNOTATION_CONTAINER))
            json_object_set(written, key, value);
    record_add_cdi(written);
    tree_each_member (key, value, written)
        if (json_equal(value, json_object_get(annotations, key)))
            json_object_del(annotations, key);
}

/* Here a share's device is a position among the items. */
struct reading {
    struct share container_shares[MAX_SHARES];
    struct booking_item items[MAX_SHARES];
    size_t container_share_count, item_count;
};

static int decode_device(json_t *entry, const struct container_request *wanted, size_t container,
                         struct reading *reading, struct error *err)
{
    const char *uuid, *card = NULL;
    json_int_t memory_mib, compute;
    json_error_t why;
    if (json_unpack_ex(entry, &why, 0, "{s:s, s?s, s:I, s:I}", "uuid", &uuid, "card", &card, "memoryMiB", &memory_mib,
                       "compute", &compute) < 0)
        return error_set(err, "a device needs uuid, memoryMiB and compute: %s", why.text);
    if (!*uuid || memory_mib < wanted->each.memory_mib || memory_mib > MAX_DEVICE_MIB ||
        compute < wanted->each.compute || compute > FULL_COMPUTE)
        return error_set(err, "device \"%.63s\" does not match what the container asks for", uuid);

    size_t at = 0;
    while (at < reading->item_count && reading->items[at].key != key_of(uuid))
        at++;
    for (size_t i = 0; i < reading->container_share_count; i++)
        if (reading->container_shares[i].device == at && reading->container_shares[i].container == container)
            return error_set(err, "device \"%.63s\" is listed twice", uuid);
    reading->item_count = MAX(reading->item_count, at + 1);
    reading->items[at] = (struct booking_item){.key = key_of(uuid), .card_key = key_of(card ? card : uuid)};
    reading->container_shares[reading->container_share_count++] = (struct share){{memory_mib, compute}, at, container};
    return 0;
}

static int decode_container(const json_t *record, const struct needs *needs, size_t container, struct reading *reading,
                            struct error *err)
{
    const struct container_request *wanted = &needs->request.containers[container];
    json_t *devices = NULL;
    tree_each_item (entry, tree_get(record, "containers"))
        if (tree_is(entry, "name", needs->container_names[container]) && tree_get(entry, "devices"))
            devices = tree_get(entry, "devices");
    if (json_array_size(devices) != wanted->cards)
        return error_set(err, "%zu devices are listed, and it asks for %d", json_array_size(devices), wanted->cards);
    tree_each_item (entry, devices)
        if (decode_device(entry, wanted, container, reading, err) < 0)
            return -1;
    return 0;
}

int record_decode(const json_t *pod, const struct needs *needs, struct booking *booking, struct error *err)
{
    const char *text = tree_text(pod, "metadata", "annotations", ANNOTATION_ALLOCATION);
    if (!*text)
        return error_set(err, "it has gpupack resources but no " ANNOTATION_ALLOCATION);
    json_error_t why;
    json_auto_t *record = json_loads(text, 0, &why);
    if (!record)
        return error_set(err, ANNOTATION_ALLOCATION ": %s", why.text);
    if (tree_number(record, "version") != RECORD_VERSION)
        return error_set(err, ANNOTATION_ALLOCATION ": version must be %d", RECORD_VERSION);

    struct reading reading;
    reading.container_share_count = reading.item_count = 0;
    for (size_t i = 0; i < needs->request.container_count; i++)
        if (decode_container(record, needs, i, &reading, err) < 0)
            return error_wrap(err, ANNOTATION_ALLOCATION ": container \"%s\"", needs->container_names[i]);
    for (size_t i = 0; i < reading.item_count; i++) {
        reading.items[i].amount =
            shares_peak(&needs->request, reading.container_shares, reading.container_share_count, i, 0);
        *APPEND(booking->items, booking->item_count) = reading.items[i];
    }
    return 0;
}
