/* api/node/gke.c: the labels of nodes that run GKE's own device plugin. */
#include "api/node/label.h"

#define ACCELERATOR "cloud.google.com/gke-accelerator"
#define STRATEGY "cloud.google.com/gke-gpu-sharing-strategy"
#define CLIENTS "cloud.google.com/gke-max-shared-clients-per-gpu"
#define PARTITION "cloud.google.com/gke-gpu-partition-size"

/* No label gives memory. These totals vary a little with the driver and with ECC. */
static const struct {
    const char *accelerator;
    int32_t memory_mib;
} models[] = {
    {"nvidia-tesla-p4", 7680},      {"nvidia-tesla-t4", 15360},  {"nvidia-tesla-p100", 16384},
    {"nvidia-tesla-v100", 16384},   {"nvidia-l4", 23034},        {"nvidia-tesla-a100", 40960},
    {"nvidia-a100-80gb", 81920},    {"nvidia-h100-80gb", 81559}, {"nvidia-h100-mega-80gb", 81559},
    {"nvidia-h200-141gb", 143771},  {"nvidia-b200", 183359},     {"nvidia-gb200", 189471},
    {"nvidia-rtx-pro-6000", 97887},
};

int32_t gke_memory_mib(const char *accelerator)
{
    for (size_t i = 0; i < ARRAY_LEN(models); i++)
        if (strcmp(accelerator, models[i].accelerator) == 0)
            return models[i].memory_mib;
    return 0;
}

/* NVIDIA's labels are more exact, but know nothing of how GKE's plugin divides a card. */
bool gke_labels_apply(const struct node_reading *reading)
{
    const json_t *labels = reading->labels;
    if (tree_get(labels, STRATEGY) || tree_get(labels, CLIENTS) || tree_get(labels, PARTITION))
        return true;
    return tree_get(labels, ACCELERATOR) && !tree_get(labels, NVIDIA_PREFIX "gpu.product");
}

bool gke_serves_gpus(const struct node_reading *reading)
{
    const char *off = tree_scalar_text(tree_get(reading->labels, "gke-no-default-nvidia-gpu-device-plugin"));
    return tree_get(reading->labels, ACCELERATOR) && !(off && strcmp(off, "true") == 0);
}

static void read_partition(struct node_reading *reading, struct label_facts *facts)
{
    char profile[PROFILE_SIZE];
    int status = label_copy(reading, PARTITION, profile, sizeof profile);
    if (status == 0 && !mig_name_parse(profile, &facts->profile))
        status = label_refuse(reading, PARTITION, "a MIG profile, such as 1g.5gb");
    reading->mig_invalid = status == LABEL_MALFORMED;
}

void gke_labels_read(struct node_reading *reading)
{
    enum {
        TIME_SHARING,
        MPS
    };
    static const char *const strategies[] = {[TIME_SHARING] = "time-sharing", [MPS] = "mps", NULL};
    struct label_facts *facts = &reading->facts[WHOLE_GPU_FACTS];
    reading->gke = true;
    label_copy(reading, ACCELERATOR, facts->model, sizeof facts->model);
    read_partition(reading, facts);

    int strategy = label_choice(reading, STRATEGY, strategies);
    int64_t clients = label_number(reading, CLIENTS, MAX_REPLICAS);
    facts->replicas = MAX(clients, 0);
    if (strategy != LABEL_ABSENT || clients == LABEL_MALFORMED || clients > 1)
        facts->sharing = strategy == MPS ? SHARING_MPS : SHARING_TIME_SLICING;
}

bool gke_allows_several_replicas(const struct label_facts *facts, const struct advertised *advertised)
{
    return facts->sharing == SHARING_MPS && advertised->devices == 1 && !facts->profile.text[0];
}
