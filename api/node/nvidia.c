/* api/node/nvidia.c: the labels of NVIDIA's GPU Feature Discovery. */
#include <stdio.h>

#include "api/node/label.h"

#define MIG_MARK "-MIG-"
#define SHARED_MARK "-SHARED"

static const int64_t max_memory_bytes = MAX_DEVICE_MIB * MIB;

/* A label's key is a resource's name, a dot and a field, as in nvidia.com/gpu.count. */
struct label_key {
    char text[RESOURCE_SIZE + sizeof ".sharing-strategy"];
};

static struct label_key key_for(const struct label_facts *facts, const char *field)
{
    struct label_key key;
    stpcpy(stpcpy(stpcpy(key.text, facts->resource), "."), field);
    return key;
}

/* The length of text without the suffix, or 0 if it does not end so. */
static size_t stem_length(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length > suffix_length && strcmp(text + length - suffix_length, suffix) == 0 ? length - suffix_length : 0;
}

/* Under the single strategy, only the product says that nvidia.com/gpu stands for slices. */
static void read_single_profile(struct node_reading *reading, struct label_facts *facts, const char *profile)
{
    if (mig_name_parse(profile, &facts->profile))
        return;
    reading->mig_invalid = true;
    if (strcmp(profile, "INVALID") == 0)
        inventory_warn(reading->inventory, "The MIG layout does not suit the single strategy, so the device plugin "
                                           "cannot start. Give every GPU the same profile, or use the mixed strategy.");
    else
        label_refuse(reading, NVIDIA_PREFIX "gpu.product", "a model with a MIG profile");
}

/* MODEL[-MIG-PROFILE][-SHARED]. True if it is marked as shared. */
static bool read_product(struct node_reading *reading, struct label_facts *facts)
{
    char product[MODEL_SIZE + PROFILE_SIZE + sizeof MIG_MARK SHARED_MARK];
    if (label_copy(reading, key_for(facts, "product").text, product, sizeof product) < 0)
        return false;
    size_t unshared_length = stem_length(product, SHARED_MARK);
    if (unshared_length)
        product[unshared_length] = '\0';
    char *mig = strstr(product, MIG_MARK);
    if (mig)
        *mig = '\0';
    if (mig && facts == &reading->facts[WHOLE_GPU_FACTS])
        read_single_profile(reading, facts, mig + strlen(MIG_MARK));
    if (strlen(product) < MODEL_SIZE)
        memcpy(facts->model, product, strlen(product));
    else
        label_refuse(reading, key_for(facts, "product").text, "a model name that is short enough");
    return unshared_length > 0;
}

/* The product is left out when it would be too long for a label, and then only these show the single strategy. */
static void read_unnamed_profile(struct node_reading *reading, struct label_facts *facts)
{
    int64_t slices = label_number(reading, NVIDIA_PREFIX "gpu.slices.gi", MIG_POSITIONS);
    const char *layout = after_prefix(tree_text(reading->labels, NVIDIA_PREFIX "mig.config"), "all-");
    if (slices <= 0 || (layout && mig_name_parse(layout, &facts->profile) && facts->profile.instance_slices == slices))
        return;
    char name[PROFILE_SIZE];
    snprintf(name, sizeof name, "%dg.%dgb", (int)slices, MAX(howmany(facts->memory_mib, 1024), 1));
    reading->mig_invalid = !mig_name_parse(name, &facts->profile);
}

static int32_t read_memory_mib(struct node_reading *reading, const struct label_facts *facts)
{
    int64_t memory = label_number(reading, key_for(facts, "memory").text, max_memory_bytes);
    /* One old release wrote bytes. */
    if (memory >= 1024 * MIB)
        return memory / MIB;
    if (memory > MAX_DEVICE_MIB)
        memory = label_refuse(reading, key_for(facts, "memory").text, "a GPU's memory in MiB");
    return MAX(memory, 0);
}

static void read_sharing(struct node_reading *reading, struct label_facts *facts, bool marked_shared)
{
    static const char *const strategies[] = {
        [SHARING_NONE] = "none", [SHARING_TIME_SLICING] = "time-slicing", [SHARING_MPS] = "mps", NULL};
    int64_t replicas = label_number(reading, key_for(facts, "replicas").text, MAX_REPLICAS);
    int strategy = label_choice(reading, key_for(facts, "sharing-strategy").text, strategies);
    bool in_doubt = (replicas == LABEL_MALFORMED && strategy != SHARING_NONE) ||
                    (strategy == LABEL_MALFORMED && replicas == LABEL_ABSENT);
    facts->replicas = MAX(replicas, 0);
    if (strategy > SHARING_NONE)
        facts->sharing = strategy;
    else if (replicas > 1 || marked_shared || in_doubt)
        facts->sharing = SHARING_TIME_SLICING; /* the weaker promise, and all there was before the label */
    if (facts == &reading->facts[WHOLE_GPU_FACTS])
        reading->mig_everywhere = replicas == 0;
}

static void read_facts(struct node_reading *reading, struct label_facts *facts)
{
    bool marked_shared = read_product(reading, facts);
    if (reading->mig_invalid && facts == &reading->facts[WHOLE_GPU_FACTS])
        return;
    int64_t count = label_number(reading, key_for(facts, "count").text, INT32_MAX);
    reading->over_limit |= count > MAX_DEVICES;
    facts->count = MAX(count, 0);
    facts->memory_mib = read_memory_mib(reading, facts);
    read_sharing(reading, facts, marked_shared);
    if (facts == &reading->facts[WHOLE_GPU_FACTS] && !facts->profile.text[0] && !facts->model[0])
        read_unnamed_profile(reading, facts);
}

/* Labels outlive the slices that they describe, so these count only where there is no plugin to ask. */
static void add_labelled_profiles(struct node_reading *reading)
{
    tree_each_member (key, value, reading->labels) {
        size_t length = after_prefix(key, NVIDIA_PREFIX "mig-") ? stem_length(key, ".count") : 0;
        if (length == 0 || length >= RESOURCE_SIZE)
            continue;
        if (reading->facts_count > MAX_POOLS) {
            reading->over_limit = true;
            return;
        }
        facts_for(reading, key, length);
    }
}

/* The strategy label only echoes configuration, and stays after MIG is turned off. */
static bool may_be_mixed(const struct node_reading *reading)
{
    const char *capable = tree_scalar_text(tree_get(reading->labels, NVIDIA_PREFIX "mig.capable"));
    bool mig_off = (capable && strcmp(capable, "false") == 0) ||
                   strcmp(tree_text(reading->labels, NVIDIA_PREFIX "mig.config"), "all-disabled") == 0;
    return strcmp(tree_text(reading->labels, NVIDIA_PREFIX "mig.strategy"), "mixed") == 0 &&
           (reading->mig_everywhere || !mig_off);
}

void nvidia_labels_read(struct node_reading *reading)
{
    read_facts(reading, &reading->facts[WHOLE_GPU_FACTS]);
    reading->mixed = may_be_mixed(reading);
    if (reading->mixed && !reading->plugin_present)
        add_labelled_profiles(reading);
    for (size_t i = WHOLE_GPU_FACTS + 1; i < reading->facts_count; i++)
        read_facts(reading, &reading->facts[i]);
}
