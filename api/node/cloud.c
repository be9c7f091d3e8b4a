/* api/node/cloud.c: the labels that node autoscalers put on GPU nodes, for where NVIDIA's are absent. */
#include <ctype.h>
#include <stdio.h>

#include "api/node/label.h"

/* Each is followed by name, count, manufacturer and, on AWS, memory. */
static const char *const prefixes[] = {"karpenter.k8s.aws/instance-gpu-", "eks.amazonaws.com/instance-gpu-",
                                       "karpenter.azure.com/sku-gpu-"};

/* AWS gives a card's nominal size, of which error correction takes a part on these. */
static const struct {
    const char *model;
    int32_t memory_mib;
} true_sizes[] = {{"T4", 15360}, {"T4G", 15360}, {"A10G", 23028}, {"L4", 23034}, {"L40S", 46068}, {"H100", 81559}};

struct label_key {
    char text[64];
};

static struct label_key key_for(const char *prefix, const char *field)
{
    struct label_key key;
    snprintf(key.text, sizeof key.text, "%s%s", prefix, field);
    return key;
}

static void read_labels(struct node_reading *reading, const char *prefix, struct label_facts *facts)
{
    label_copy(reading, key_for(prefix, "name").text, facts->model, sizeof facts->model);
    for (char *at = facts->model; *at; at++)
        *at = toupper((unsigned char)*at);
    int64_t count = label_number(reading, key_for(prefix, "count").text, MAX_CARDS);
    int64_t memory_mib = label_number(reading, key_for(prefix, "memory").text, MAX_DEVICE_MIB);
    facts->count = MAX(count, 0);
    facts->memory_mib = MAX(memory_mib, 0);
    for (size_t i = 0; i < ARRAY_LEN(true_sizes); i++)
        if (strcmp(facts->model, true_sizes[i].model) == 0)
            facts->memory_mib = MIN(facts->memory_mib, true_sizes[i].memory_mib);
    /* Seats beyond the cards may be MIG slices, which have less. */
    for (size_t i = 0; i < reading->pool_count; i++)
        if (reading->advertised[i].facts_at == WHOLE_GPU_FACTS && reading->advertised[i].capacity > facts->count)
            facts->memory_mib = 0;
}

void cloud_labels_read(struct node_reading *reading)
{
    struct label_facts *facts = &reading->facts[WHOLE_GPU_FACTS];
    for (size_t i = 0; i < ARRAY_LEN(prefixes) && !facts->count && !facts->model[0]; i++) {
        const char *maker = tree_text(reading->labels, key_for(prefixes[i], "manufacturer").text);
        if (!*maker || strcmp(maker, "nvidia") == 0)
            read_labels(reading, prefixes[i], facts);
    }
}
