#include "scoring/model/mig.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "scoring/model/models.h"

struct shape {
    int compute_slices, size;
    unsigned starts;
};

struct family {
    int card_slices;
    struct shape shapes[MIG_MAX_PROFILES];
};

/* From published `nvidia-smi mig -lgipp` output. Starts after the H100 are assumed to be the same. */
static const struct family seven_slices = {
    7, {{1, 1, 0b1111111}, {1, 2, 0b1010101}, {2, 2, 0b10101}, {3, 4, 0b10001}, {4, 4, 0b1}, {7, 8, 0b1}}};
static const struct family a30 = {4, {{1, 1, 0b1111}, {2, 2, 0b101}, {4, 4, 0b1}}};
static const struct family rtx_pro = {4, {{1, 3, 0b1001001001}, {2, 6, 0b1000001}, {4, 12, 0b1}}};

/* The first row that has the model's words and the profile's name applies. Columns follow the family's shapes. */
static const struct geometry {
    const char *words;
    const struct family *family;
    int16_t gigabytes[MIG_MAX_PROFILES];
    int32_t memory_mib[MIG_MAX_PROFILES];
} geometries[] = {
    {"A100 80GB", &seven_slices, {10, 20, 20, 40, 40, 80}, {9728, 19968, 19968, 40192, 40192, 80384}},
    {"A100 40GB", &seven_slices, {5, 10, 10, 20, 20, 40}, {4864, 9856, 9856, 19968, 19968, 40192}},
    {"A100 Tesla", &seven_slices, {5, 10, 10, 20, 20, 40}, {4864, 9856, 9856, 19968, 19968, 40192}},
    {"H100 NVL", &seven_slices, {12, 24, 24, 47, 47, 94}, {11008, 22144, 22144, 47488, 47488, 95360}},
    {"H100", &seven_slices, {10, 20, 20, 40, 40, 80}, {9984, 20096, 20096, 40320, 40320, 81152}},
    {"H100", &seven_slices, {12, 24, 24, 48, 48, 96}, {11264, 23552, 23552, 47616, 47616, 95232}},
    {"GH200", &seven_slices, {12, 24, 24, 48, 48, 96}, {11264, 23552, 23552, 47616, 47616, 95232}},
    {"GH200", &seven_slices, {18, 36, 36, 72, 72, 144}, {0}},
    {"H200", &seven_slices, {18, 35, 35, 71, 71, 141}, {16384, 33024, 33024, 71168, 71168, 0}},
    {"B200", &seven_slices, {23, 45, 45, 90, 90, 180}, {20992, 45312, 45312, 91648, 91648, 182784}},
    {"GB200", &seven_slices, {23, 47, 47, 93, 93, 186}, {22528, 46592, 46592, 93696, 93696, 188416}},
    {"GB200", &seven_slices, {24, 47, 47, 95, 95, 189}, {20480}},
    {"B300", &seven_slices, {34, 67, 67, 135, 135, 269}, {0}},
    {"GB300", &seven_slices, {35, 70, 70, 139, 139, 278}, {0}},
    {"A30", &a30, {6, 12, 24}, {5952, 11968, 24000}},
    {"PRO 6000", &rtx_pro, {24, 48, 96}, {23680, 48512, 97280}},
};

/* Reads a number above zero and its unit, and moves past them. Gives 0, and stays, if they are not there. */
static int take_number(const char **text, const char *unit)
{
    const char *at = *text;
    int number = 0;
    if (*at == '0')
        return 0;
    for (int digits = 0; digits < 4 && isdigit((unsigned char)*at); digits++)
        number = number * 10 + (*at++ - '0');
    at = after_prefix(at, unit);
    if (!number || !at)
        return 0;
    *text = at;
    return number;
}

static bool is_suffix(const char *text)
{
    if (!*text)
        return true;
    return strchr(".+-", *text) && text[1] && !text[strspn(text, ".+-abcdefghijklmnopqrstuvwxyz")];
}

bool mig_name_parse(const char *text, struct mig_name *out)
{
    struct mig_name name = {0};
    const char *rest = text;
    size_t length = strlen(text);
    int subdivision = take_number(&rest, "c.");
    name.instance_slices = take_number(&rest, "g.");
    name.gigabytes = take_number(&rest, "gb");
    name.compute_slices = subdivision ? subdivision : name.instance_slices;
    if (length >= PROFILE_SIZE || !name.instance_slices || name.instance_slices > seven_slices.card_slices ||
        name.compute_slices > name.instance_slices || !name.gigabytes || !is_suffix(rest))
        return false;
    memcpy(name.text, text, length);
    if (*rest == '.')
        name.text[rest - text] = '+';
    memcpy(name.suffix, name.text + (rest - text), strlen(rest));
    *out = name;
    return true;
}

static bool look_up(const struct geometry *geometry, struct mig_profile *profile)
{
    for (int i = 0; i < MIG_MAX_PROFILES; i++) {
        const struct shape *shape = &geometry->family->shapes[i];
        if (shape->compute_slices != profile->name.instance_slices || geometry->gigabytes[i] != profile->name.gigabytes)
            continue;
        profile->size = shape->size;
        profile->starts = shape->starts;
        profile->max_per_card = __builtin_popcount(shape->starts);
        profile->memory_mib = geometry->memory_mib[i];
        return true;
    }
    return false;
}

struct mig_profile mig_profile_of(const char *model, const struct mig_name *name)
{
    struct mig_profile profile = {
        .name = *name, .card_slices = seven_slices.card_slices, .size = 1, .starts = (1U << MIG_POSITIONS) - 1};
    for (size_t i = 0; i < ARRAY_LEN(geometries) && !profile.known; i++) {
        if (!model_has_words(model, geometries[i].words))
            continue;
        profile.card_slices = MAX(geometries[i].family->card_slices, name->instance_slices);
        profile.known = look_up(&geometries[i], &profile);
    }
    if (!profile.known)
        profile.max_per_card = profile.card_slices / name->instance_slices;
    /* A card has one set of media engines. */
    if (after_prefix(name->suffix, "+me"))
        profile.max_per_card = 1;
    return profile;
}

static bool same_instance_profile(const struct mig_name *a, const struct mig_name *b)
{
    return a->instance_slices == b->instance_slices && a->gigabytes == b->gigabytes &&
           strcmp(a->suffix, b->suffix) == 0;
}

static bool within_maxima(const struct mig_layout *layout)
{
    int compute_slices = 0;
    for (int i = 0; i < layout->count; i++) {
        const struct mig_profile *profile = layout->instances[i].profile;
        int alike = 1;
        for (int earlier = 0; earlier < i; earlier++)
            alike += same_instance_profile(&profile->name, &layout->instances[earlier].profile->name);
        compute_slices += profile->name.instance_slices;
        if (alike > profile->max_per_card || compute_slices > profile->card_slices)
            return false;
    }
    return true;
}

/* `taken` also tells how many instances are placed, so one bit for each value of it remembers every dead end. */
static bool place_from(struct mig_layout *layout, int next, unsigned taken, uint8_t *dead_ends)
{
    if (next == layout->count)
        return true;
    if (isset(dead_ends, taken))
        return false;
    struct mig_instance *instance = &layout->instances[next];
    for (unsigned starts = instance->profile->starts; starts; starts &= starts - 1) {
        int start = __builtin_ctz(starts);
        unsigned covered = ((1U << instance->profile->size) - 1) << start;
        if ((instance->start != MIG_ANY_START && instance->start != start) || (covered & taken))
            continue;
        if (place_from(layout, next + 1, taken | covered, dead_ends)) {
            instance->start = start;
            return true;
        }
    }
    setbit(dead_ends, taken);
    return false;
}

bool mig_arrange(struct mig_layout *layout)
{
    if (!within_maxima(layout))
        return false;
    uint8_t dead_ends[(1 << MIG_POSITIONS) / NBBY] = {0};
    return place_from(layout, 0, 0, dead_ends);
}

bool mig_layout_is_legal(const struct mig_layout *layout)
{
    struct mig_layout trial = *layout;
    return mig_arrange(&trial);
}

static int distance_mib(const struct geometry *geometry, const struct card *card)
{
    int gigabytes = 0;
    for (int i = 0; i < MIG_MAX_PROFILES; i++)
        gigabytes = MAX(gigabytes, geometry->gigabytes[i]);
    return card->memory_mib ? abs(gigabytes * 1024 - card->memory_mib) : 0;
}

int mig_card_profiles(const struct card *card, struct mig_profile out[MIG_MAX_PROFILES])
{
    const struct geometry *best = NULL;
    for (const struct geometry *each = geometries; each < geometries + ARRAY_LEN(geometries); each++)
        if (model_has_words(card->model, each->words) && (!best || distance_mib(each, card) < distance_mib(best, card)))
            best = each;
    int count = 0;
    for (int i = 0; best && i < MIG_MAX_PROFILES; i++) {
        char text[PROFILE_SIZE];
        struct mig_name name;
        snprintf(text, sizeof text, "%dg.%dgb", best->family->shapes[i].compute_slices, best->gigabytes[i]);
        if (mig_name_parse(text, &name))
            out[count++] = mig_profile_of(card->model, &name);
    }
    return count;
}

struct mig_layout mig_fill(const struct mig_profile *profile)
{
    struct mig_layout layout = {.count = MIG_MAX_INSTANCES};
    for (int i = 0; i < layout.count; i++)
        layout.instances[i] = (struct mig_instance){profile, MIG_ANY_START};
    while (!mig_arrange(&layout))
        layout.count--;
    return layout;
}
