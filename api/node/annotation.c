/* api/node/annotation.c: the gpupack.io/inventory annotation. Unknown keys pass, since a later agent may add some. */
#include <ctype.h>
#include <strings.h>

#include "api/node/hardware.h"
#include "api/node/label.h"

#define UUID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

enum {
    MAX_ANNOTATION_BYTES = 256 * 1024, /* Kubernetes' own limit */
    MAX_CARD_INDEX = 9999,
    SUSPICIOUSLY_FEW_MIB = 300,
};

/* The slices of one card so far, as GPU instances. */
struct card_layout {
    struct mig_layout layout;
    struct mig_profile profiles[MIG_MAX_INSTANCES];
    int compute_slices_used[MIG_MAX_INSTANCES];
    int32_t memory_mib;
};

/* Leaves *out alone if the key is absent. */
static int read_integer(const json_t *object, const char *key, int32_t min, int32_t max, int32_t *out,
                        struct error *err)
{
    const json_t *value = tree_get(object, key);
    if (!value)
        return 0;
    if (!json_is_integer(value) || json_integer_value(value) < min || json_integer_value(value) > max)
        return error_set(err, "%s must be a whole number from %d to %d", key, min, max);
    *out = json_integer_value(value);
    return 0;
}

/* Passing over "Healthy" or "reservedMib" as unknown would hand out room that is not there. */
static int check_spelling(const json_t *object, struct error *err)
{
    static const char *const known[] = {"index",  "uuid",    "model", "memoryMiB", "reservedMiB", "healthy",
                                        "slices", "profile", "start", "links",     "reason"};
    tree_each_member (key, value, object)
        for (size_t i = 0; i < ARRAY_LEN(known); i++)
            if (strcasecmp(key, known[i]) == 0 && strcmp(key, known[i]) != 0)
                return error_set(err, "%s must be spelt %s", key, known[i]);
    return json_is_object(object) ? 0 : error_set(err, "must be an object");
}

static bool uuid_is_taken(const struct inventory *inventory, const char *uuid)
{
    for (size_t i = 0; i < inventory->card_count; i++)
        if (strcasecmp(inventory->cards[i].uuid, uuid) == 0)
            return true;
    for (size_t i = 0; i < inventory->unit_count; i++)
        if (strcasecmp(inventory->units[i].uuid, uuid) == 0)
            return true;
    return false;
}

/* A Jetson's driver gives its GPU's UUID no prefix. On another card that would be a slip. */
static bool is_jetsons_uuid(const char *model, const char *text)
{
    static const char form[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    for (size_t i = 0; i < sizeof form; i++)
        if (form[i] == 'x' ? !isxdigit((unsigned char)text[i]) : text[i] != form[i])
            return false;
    return strstr(model, "nvgpu") || strstr(model, "Orin") || strstr(model, "Thor");
}

/* A UUID ends up in NVIDIA_VISIBLE_DEVICES, where a comma, a number or "all" would name other devices. */
static const char *read_uuid(const struct inventory *inventory, const json_t *object, bool slice, struct error *err)
{
    const char *uuid = tree_text(object, "uuid"), *prefix = slice ? "MIG-" : "GPU-";
    const char *rest = !slice && is_jetsons_uuid(tree_text(object, "model"), uuid) ? uuid : after_prefix(uuid, prefix);
    /* Old drivers name a slice MIG-GPU-<uuid>/<instance>/<instance>. */
    const char *allowed = slice ? UUID_CHARACTERS "/" : UUID_CHARACTERS;
    if (!tree_get(object, "uuid"))
        return error_null(err, "uuid is missing");
    if (!rest || !*rest || rest[strspn(rest, allowed)] || strlen(uuid) >= UUID_SIZE)
        return error_null(err, "uuid \"%s\" must be %s and then letters, digits and dashes, %d characters at most",
                          quotable(uuid), prefix, UUID_SIZE - 1);
    return uuid_is_taken(inventory, uuid) ? error_null(err, "uuid %s is listed twice", uuid) : uuid;
}

/* The devices of a subdivided instance are listed one by one, each with the instance's start and memory. */
static bool join_instance(struct card_layout *card, const struct mig_name *name, int start)
{
    for (int i = 0; i < card->layout.count; i++) {
        const struct mig_name *other = &card->profiles[i].name;
        if (card->layout.instances[i].start == start && other->instance_slices == name->instance_slices &&
            other->gigabytes == name->gigabytes &&
            card->compute_slices_used[i] + name->compute_slices <= name->instance_slices) {
            card->compute_slices_used[i] += name->compute_slices;
            return true;
        }
    }
    return false;
}

static bool fits_layout(struct card_layout *card, const struct mig_profile *profile, int start)
{
    if (join_instance(card, &profile->name, start))
        return true;
    if (card->layout.count == MIG_MAX_INSTANCES)
        return false;
    int position = card->layout.count++;
    card->profiles[position] = *profile;
    card->compute_slices_used[position] = profile->name.compute_slices;
    card->layout.instances[position] = (struct mig_instance){&card->profiles[position], start};
    return mig_layout_is_legal(&card->layout);
}

static int read_slice(struct node_reading *reading, const json_t *slice, const struct card *card,
                      struct card_layout *layout, struct error *err)
{
    if (check_spelling(slice, err) < 0)
        return -1;
    const char *uuid = read_uuid(reading->inventory, slice, true, err);
    int32_t memory_mib = 0, start = MIG_ANY_START;
    if (!uuid || read_integer(slice, "memoryMiB", 1, MAX_DEVICE_MIB, &memory_mib, err) < 0 ||
        read_integer(slice, "start", 0, MIG_POSITIONS - 1, &start, err) < 0)
        return -1;
    struct mig_name name;
    if (!mig_name_parse(tree_text(slice, "profile"), &name))
        return error_set(err, "profile \"%s\" is not a MIG profile, such as 3g.40gb",
                         quotable(tree_text(slice, "profile")));
    struct mig_profile profile = mig_profile_of(card->model, &name);
    if (!fits_layout(layout, &profile, start))
        return error_set(err, "%s overlaps another slice, has a start that its profile forbids, or exceeds the card",
                         name.text);

    struct unit *unit = hardware_add_slice(reading, &profile, memory_mib);
    if (!unit)
        return error_set(err, "a node may have at most %d devices", MAX_DEVICES);
    if (!unit->memory_mib)
        return error_set(err, "memoryMiB is needed, since the size of %s on this model is unknown", name.text);
    unit->start = start;
    memcpy(unit->uuid, uuid, strlen(uuid));
    layout->memory_mib += unit->memory_mib;
    if (layout->memory_mib > card->memory_mib)
        return error_set(err, "the slices' memoryMiB add up to more than the card's %d", card->memory_mib);
    return 0;
}

static int read_slices(struct node_reading *reading, const json_t *slices, const struct card *card, struct error *err)
{
    if (!json_is_array(slices))
        return error_set(err, "slices must be an array");
    struct card_layout layout = {0};
    for (size_t i = 0; i < json_array_size(slices); i++)
        if (read_slice(reading, json_array_get(slices, i), card, &layout, err) < 0)
            return error_wrap(err, "slices[%zu]", i);
    return 0;
}

static int read_card_numbers(const struct inventory *inventory, const json_t *gpu, struct card *card, struct error *err)
{
    card->index = inventory->card_count - 1;
    if (read_integer(gpu, "index", 0, MAX_CARD_INDEX, &card->index, err) < 0 ||
        read_integer(gpu, "memoryMiB", 1, MAX_DEVICE_MIB, &card->memory_mib, err) < 0)
        return -1;
    for (const struct card *other = inventory->cards; other < card; other++)
        if (other->index == card->index)
            return error_set(err, "index %d is listed twice", card->index);
    if (!card->memory_mib)
        return error_set(err, "memoryMiB is missing");
    return read_integer(gpu, "reservedMiB", 0, card->memory_mib - 1, &card->reserved_mib, err);
}

static int read_reason(const json_t *gpu, struct card *card, struct error *err)
{
    const json_t *reason = tree_get(gpu, "reason");
    if (reason && !json_is_string(reason))
        return error_set(err, "reason must be a string");
    const char *text = card->health == HEALTH_BAD ? tree_string_or_empty(reason) : "";
    for (size_t i = 0; text[i] && i < REASON_SIZE - 1; i++)
        card->reason[i] = text[i] >= ' ' && text[i] <= '~' ? text[i] : '?';
    return 0;
}

static int read_card(struct node_reading *reading, const json_t *gpu, struct error *err)
{
    if (check_spelling(gpu, err) < 0)
        return -1;
    const json_t *model = tree_get(gpu, "model"), *healthy = tree_get(gpu, "healthy");
    const json_t *slices = tree_get(gpu, "slices");
    const char *uuid = read_uuid(reading->inventory, gpu, false, err);
    if (!uuid)
        return -1;
    if (model && (!json_is_string(model) || json_string_length(model) >= MODEL_SIZE))
        return error_set(err, "model must be a string of at most %d bytes", MODEL_SIZE - 1);
    if (healthy && !json_is_boolean(healthy))
        return error_set(err, "healthy must be true or false");

    struct card *card =
        hardware_add_card(reading, &(struct card_batch){.model = tree_string_or_empty(model), .mig = slices != NULL});
    if (!card)
        return error_set(err, "a node may have at most %d cards", MAX_CARDS);
    card->health = json_is_false(healthy) ? HEALTH_BAD : HEALTH_GOOD;
    memcpy(card->uuid, uuid, strlen(uuid));
    if (read_card_numbers(reading->inventory, gpu, card, err) < 0 || read_reason(gpu, card, err) < 0)
        return -1;
    if (card->memory_mib < SUSPICIOUSLY_FEW_MIB)
        inventory_warn(reading->inventory, "card %d has memoryMiB %d; was that meant as GiB?", card->index,
                       card->memory_mib);
    if (slices) {
        int result = read_slices(reading, slices, card, err);
        /* Only the card's size is a guess, so this comes after its slices, which would inherit it. */
        card->estimated = json_is_true(tree_get(gpu, "estimated"));
        return result;
    }
    return hardware_add_whole_unit(reading) ? 0 : error_set(err, "a node may have at most %d devices", MAX_DEVICES);
}

static int read_links(struct inventory *inventory, size_t card, const json_t *links, struct error *err)
{
    size_t count = inventory->card_count;
    if (json_array_size(links) != count)
        return error_set(err, "links must be an array with a number for each of the %zu cards", count);
    if (!inventory->links)
        inventory->links = new_array(count * count, sizeof *inventory->links);
    for (size_t i = 0; i < count; i++) {
        const json_t *link = json_array_get(links, i);
        if (!json_is_integer(link) || json_integer_value(link) < 0 || json_integer_value(link) > UINT16_MAX)
            return error_set(err, "links[%zu] must be a whole number from 0 to %d", i, UINT16_MAX);
        inventory->links[card * count + i] = json_integer_value(link);
    }
    return 0;
}

static int read_document(struct node_reading *reading, const json_t *document, struct error *err)
{
    const json_t *version = tree_get(document, "version"), *gpus = tree_get(document, "gpus");
    if (!json_is_integer(version))
        return error_set(err, "version must be the number %d", INVENTORY_VERSION);
    if (json_integer_value(version) != INVENTORY_VERSION)
        return error_set(err, "version %" JSON_INTEGER_FORMAT " is unknown; this release reads version %d",
                         json_integer_value(version), INVENTORY_VERSION);
    if (!json_is_array(gpus))
        return error_set(err, "gpus must be an array");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        if (read_card(reading, json_array_get(gpus, i), err) < 0)
            return error_wrap(err, "gpus[%zu]", i);
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *links = tree_get(json_array_get(gpus, i), "links");
        if (links && read_links(reading->inventory, i, links, err) < 0)
            return error_wrap(err, "gpus[%zu]", i);
    }
    return 0;
}

int inventory_document_check(const json_t *document, struct error *err)
{
    struct node_reading reading = {.inventory = NEW(struct inventory)};
    int result = read_document(&reading, document, err);
    inventory_destroy(reading.inventory);
    return result;
}

/* Adds the slices that the labels count and the annotation lacks, on that many cards. */
static void add_labelled_slices(struct node_reading *reading, const char *model, int card_count)
{
    const struct inventory *inventory = reading->inventory;
    struct slice_batch slices[MAX_POOLS];
    size_t count = 0;
    for (size_t i = 0; i < reading->facts_count && count < MAX_POOLS; i++) {
        const struct label_facts *facts = &reading->facts[i];
        int missing = facts->profile.text[0] ? facts->count : 0;
        for (size_t unit = 0; unit < inventory->unit_count; unit++)
            missing -= strcmp(inventory->units[unit].profile, facts->profile.text) == 0;
        if (missing > 0)
            slices[count++] = (struct slice_batch){mig_profile_of(model, &facts->profile), facts->memory_mib, missing};
    }
    struct card_batch cards = {.model = model, .count = card_count, .mig = true, .estimated = true};
    if (count > 0)
        hardware_spread_slices(reading, &cards, slices, count);
}

/* Cards that the agent could not describe are not known to be bad, so the labels speak for them. */
static void read_unread(struct node_reading *reading, const json_t *unread)
{
    const char *model = "";
    int mig_cards = 0;
    for (size_t i = 0; i < MIN(json_array_size(unread), MAX_CARDS); i++) {
        const json_t *card = json_array_get(unread, i);
        struct card said = {.health = HEALTH_BAD};
        read_reason(card, &said, &(struct error){0});
        inventory_warn(reading->inventory, "The agent cannot read card %" JSON_INTEGER_FORMAT ": %s.",
                       tree_number(card, "index"), said.reason);
        if (json_is_true(tree_get(card, "mig")) && mig_cards++ == 0)
            model = tree_text(card, "model");
    }
    if (json_array_size(unread) && reading->inventory->card_count == 0)
        reading->annotated = false;
    else if (mig_cards && reading->plugin_present)
        add_labelled_slices(reading, strlen(model) < MODEL_SIZE ? model : "", mig_cards);
}

int annotation_read(struct node_reading *reading, const json_t *annotation, struct error *err)
{
    if (!json_is_string(annotation))
        return error_set(err, "it must be a string that holds JSON");
    if (json_string_length(annotation) > MAX_ANNOTATION_BYTES)
        return error_set(err, "it has more than %d bytes", MAX_ANNOTATION_BYTES);
    json_error_t why;
    json_auto_t *document =
        json_loadb(json_string_value(annotation), json_string_length(annotation), JSON_REJECT_DUPLICATES, &why);
    if (!document) {
        /* jansson goes on to quote the input, and may stop inside a character. */
        const char *quotation = strstr(why.text, " near ");
        int length = quotation ? (int)(quotation - why.text) : (int)strlen(why.text);
        return error_set(err, "bad JSON at line %d, column %d: %.*s", why.line, why.column, length, why.text);
    }
    bool was_over_limit = reading->over_limit;
    reading->annotated = read_document(reading, document, err) == 0;
    if (reading->annotated) {
        read_unread(reading, tree_get(document, "unread"));
        reading->lists_every_card = reading->inventory->card_count && !json_array_size(tree_get(document, "unread"));
        reading->by_agent = tree_get(document, "bootID");
        return 0;
    }
    hardware_clear(reading->inventory);
    reading->over_limit = was_over_limit;
    return -1;
}
