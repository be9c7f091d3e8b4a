#include "scoring/model/mig.h"
#include "tests/api/node_check.h"

#define T4 "gpu.product=T4 gpu.count=2 gpu.memory=15360 "
#define H100 "gpu.product=H100 gpu.count=2 gpu.memory=81559 "
#define SINGLE "gpu.memory=4864 gpu.product=A100-40GB-MIG-1g.5gb"
#define MIXED H100 "mig.strategy=mixed "
#define SLICES "mig-3g.40gb.count=2 mig-3g.40gb.memory=40320 "
#define GKE "cloud.google.com/gke-"
#define AWS "karpenter.k8s.aws/instance-gpu-"
#define L4 GKE "accelerator=nvidia-l4 " GKE "max-shared-clients-per-gpu=4 " GKE "gpu-sharing-strategy="
#define SEVERAL " gpupack.io/allow-multiple-replicas=true"
#define TWO_T4S "2x T4 15360: 15360 gpu"
#define FORTY "0123456789012345678901234567890123456789"

static const struct node_case configurations[] = {
    {.name = "no GPUs"},
    {"other NVIDIA resources are no GPUs", "", "hostdev=4 gpudirect=1", .pools = ""},
    {"no labels", "", "gpu=2", NULL, "gpu 2", "2x ~? 0: 0 gpu", .warning = "the labels describe 0"},
    {"slices with no labels", "", "mig-3g.40gb=2", NULL, "mig-3g.40gb 2",
     .cards = "~? 0 mig: 2x ~3g.40gb 0 mig-3g.40gb"},
    {"renamed with no labels", "", "gpu.shared=8", NULL, "gpu.shared 8 time-slicing/8", "~? 0: 0 gpu.shared",
     .warning = "no label says how many ways"},
    {"renamed MPS", T4 "gpu.replicas=4 gpu.sharing-strategy=mps", "gpu.shared=8", NULL, "gpu.shared 8 mps/4",
     .cards = "2x T4 15360: 15360 gpu.shared"},
    {"the old name lingers after a rename", T4 "gpu.replicas=4", "gpu=0/2 gpu.shared=8", NULL,
     "gpu.shared 8 time-slicing/4", .cards = "2x T4 15360: 15360 gpu.shared"},
    {"the old name is still allocatable", T4 "gpu.replicas=4", "gpu=2 gpu.shared=8", NULL,
     "gpu.shared 8 time-slicing/4", "2x T4 15360: 15360 gpu.shared", .warning = "nvidia.com/gpu takes no pods"},
    {"the shared name is still allocatable", T4 "gpu.replicas=1", "gpu=2 gpu.shared=8", NULL, "gpu 2", TWO_T4S,
     .warning = "nvidia.com/gpu.shared takes no pods"},
    {"slices are still allocatable with MIG off", MIXED, "gpu=2 mig-3g.40gb=4", NULL, "gpu 2",
     "2x H100 81559: 81559 gpu", .warning = "mig-3g.40gb takes no pods"},
    {"old labels with no strategy", T4 "gpu.replicas=4", "gpu=8", NULL, "gpu 8 time-slicing/4", .cards = TWO_T4S},
    {"memory in bytes", T4 "gpu.memory=16106127360", "gpu=2", NULL, "gpu 2", .cards = TWO_T4S},
    {"memory absent", "gpu.product=GB10 gpu.count=1", "gpu=1", NULL, "gpu 1", .cards = "GB10 0: 0 gpu"},
    {"several replicas allowed", T4 "gpu.replicas=4" SEVERAL, "gpu=8", NULL, "gpu 8 time-slicing/4 several",
     .cards = TWO_T4S},
    {"several models, shared", T4 "gpu.replicas=2", "gpu=6", NULL, "gpu 6 time-slicing/2", TWO_T4S "; ~? 0: 0 gpu",
     .warning = "the rest are unknown"},
    {"a bad whole card leaves the rest open", T4, "gpu=1/2", NULL, "gpu 1", TWO_T4S, .warning = "Only 1 of the 2"},
    {"a card has vanished", T4, "gpu=1", NULL, "gpu 1", "T4 15360: 15360 gpu; T4 15360: 15360 none",
     .warning = "missing GPUs"},

    {"single, with a custom layout", SINGLE " gpu.count=10", "gpu=10", NULL, "gpu 10",
     .cards = "~A100-40GB 0 mig: 7x ~1g.5gb 4864 gpu; ~A100-40GB 0 mig: 3x ~1g.5gb 4864 gpu"},
    {"single, time-sliced", SINGLE "-SHARED gpu.count=7 gpu.replicas=2", "gpu=14", NULL, "gpu 14 time-slicing/2",
     .cards = "~A100-40GB 0 mig: 7x ~1g.5gb 4864 gpu"},
    {"single, renamed", SINGLE " gpu.count=7 gpu.replicas=2", "gpu.shared=14", NULL, "gpu.shared 14 time-slicing/2",
     .cards = "~A100-40GB 0 mig: 7x ~1g.5gb 4864 gpu.shared"},
    {"single, subdivided", "gpu.product=A100-40GB-MIG-1c.3g.20gb gpu.count=6 gpu.memory=19968", "gpu=6", NULL, "gpu 6",
     .cards = "~A100-40GB 0 mig: 6x ~1c.3g.20gb 6656 gpu"},
    {"mixed, renamed", MIXED SLICES "mig-3g.40gb.replicas=3", "gpu=1 mig-3g.40gb.shared=6", NULL,
     "gpu 1, mig-3g.40gb.shared 6 time-slicing/3",
     .cards = "H100 81559 mig: 2x 3g.40gb 40320 mig-3g.40gb.shared; H100 81559: 81559 gpu"},
    {"mixed, with a suffix and no memory label", MIXED, "gpu=1 mig-1g.10gb.me=1", NULL, "gpu 1, mig-1g.10gb.me 1",
     .cards = "H100 81559 mig: ~1g.10gb+me 9984 mig-1g.10gb.me; H100 81559: 81559 gpu"},
    {"mixed, with no slices yet", MIXED "gpu.replicas=0", .cards = "2x H100 81559 mig"},
    {"mixed, with the plugin off", MIXED SLICES "gpu.replicas=0", .cards = "2x ~H100 81559 mig: ~3g.40gb 40320 none"},
    {"mixed, with slices on another model", T4 SLICES "mig.strategy=mixed mig-3g.40gb.product=H100-MIG-3g.40gb",
     "gpu=2 mig-3g.40gb=2", NULL, "gpu 2, mig-3g.40gb 2",
     .cards = TWO_T4S "; ~H100 0 mig: 2x ~3g.40gb 40320 mig-3g.40gb"},
    {"MIG was turned off and its keys remain", MIXED SLICES "gpu.replicas=1", "gpu=2 mig-3g.40gb=0", NULL, "gpu 2",
     .cards = "2x H100 81559: 81559 gpu"},
    {"MIG was just turned off and its capacity remains", MIXED SLICES, "gpu=2 mig-3g.40gb=0/2", NULL,
     "gpu 2, mig-3g.40gb 0", "2x H100 81559: 81559 gpu; ~? 0 mig: 2x ~3g.40gb 0 mig-3g.40gb",
     .warning = "Only 0 of the 2"},
    {"MIG on with no strategy", H100 "gpu.replicas=0", "gpu=2", NULL, "gpu 2", "2x H100 81559 mig: 0 gpu",
     .warning = "no MIG strategy"},

    {"MIG change pending", T4 "mig.config.state=pending", "gpu=2", NULL, "gpu 2 mig-changing", TWO_T4S, "mig-changing",
     "mig.config.state=pending"},
    {"MIG change rebooting", "mig.config.state=rebooting", .own = "mig-changing", .warning = "rebooting"},
    {"paused for a MIG change", T4 "gpu.deploy.dcgm=paused-for-mig-change", "gpu=2", NULL, "gpu 2 mig-changing",
     TWO_T4S, "mig-changing", "gpu.deploy.dcgm"},
    {"MIG change failed", T4 "mig.config.state=failed", "gpu=2", NULL, "gpu 2", TWO_T4S, .warning = "change failed"},

    {"a vendor's memory label is nominal", AWS "name=t4 " AWS "count=1 " AWS "memory=16384", "gpu=1", NULL, "gpu 1",
     .cards = "T4 15360: 15360 gpu"},
    {"a vendor's label does not size slices", AWS "name=a100 " AWS "count=1 " AWS "memory=40960", "gpu=2", NULL,
     "gpu 2", "A100 0: 0 gpu; ~? 0: 0 gpu", .warning = "the rest are unknown"},
    {"another maker's cards", AWS "name=radeon " AWS "count=1 " AWS "manufacturer=amd", .pools = ""},
    {"Azure's labels", "karpenter.azure.com/sku-gpu-name=A100 karpenter.azure.com/sku-gpu-count=1", "gpu=1", NULL,
     "gpu 1", .cards = "A100 0: 0 gpu"},
    {"a driver upgrade", T4 "gpu.deploy.device-plugin=paused-for-driver-upgrade", "gpu=2", NULL,
     "gpu 2 driver-changing", TWO_T4S, "driver-changing", "until its driver upgrade ends"},
    {"a new driver is starting", T4 "gpu-driver-upgrade-state=validation-required", "gpu=2", NULL,
     "gpu 2 driver-changing", TWO_T4S, "driver-changing", "until its driver upgrade ends"},
    {"a driver upgrade is done", T4 "gpu-driver-upgrade-state=upgrade-done", "gpu=2", NULL, "gpu 2", .cards = TWO_T4S},
    {"fractions turned off", T4 "gpupack.io/fractions=false", "gpu=2", NULL, "gpu 2", TWO_T4S, "no-fractions",
     "gpupack.io/fractions=false"},

    {"GKE whole", GKE "accelerator=nvidia-tesla-t4", "gpu=2", NULL, "gpu 2",
     .cards = "2x ~nvidia-tesla-t4 15360: 15360 gpu", .own = "no-fractions"},
    {"GKE model of unknown size", GKE "accelerator=nvidia-z9", "gpu=1", NULL, "gpu 1", .cards = "~nvidia-z9 0: 0 gpu",
     .own = "no-fractions"},
    {"GKE with NVIDIA's labels too", T4 GKE "accelerator=nvidia-tesla-t4", "gpu=2", NULL, "gpu 2", .cards = TWO_T4S,
     .own = "no-fractions"},
    {"GKE MPS on one card may give several", L4 "mps" SEVERAL, "gpu=4", NULL, "gpu 4 mps/4 several",
     .cards = "~nvidia-l4 23034: 23034 gpu", .own = "no-fractions"},
    {"GKE MPS on two cards may not", L4 "mps" SEVERAL, "gpu=8", NULL, "gpu 8 mps/4", "2x ~nvidia-l4 23034: 23034 gpu",
     .warning = "allow-multiple-replicas is ignored", .own = "no-fractions"},
    {"GKE time-sharing may not", L4 "time-sharing" SEVERAL, "gpu=4", NULL, "gpu 4 time-slicing/4",
     "~nvidia-l4 23034: 23034 gpu", .own = "no-fractions", .warning = "allow-multiple-replicas is ignored"},
    {"GKE shared partitions", L4 "time-sharing " GKE "accelerator=nvidia-tesla-a100 " GKE "gpu-partition-size=2g.10gb",
     "gpu=24", NULL, "gpu 24 time-slicing/4", .cards = "2x ~nvidia-tesla-a100 40960 mig: 3x ~2g.10gb 9856 gpu",
     .own = "no-fractions"},
};

static const struct node_case bad_input[] = {
    {"memory with a unit", T4 "gpu.memory=15Gi", "gpu=2", NULL, "gpu 2", "2x T4 0: 0 gpu",
     .warning = "nvidia.com/gpu.memory is ignored: \"15Gi\""},
    {"negative count", T4 "gpu.count=-1", "gpu=2", NULL, "gpu 2", "2x ~T4 15360: 15360 gpu", .warning = "gpu.count"},
    {"overlong model is not cut", T4 "gpu.product=" FORTY FORTY, "gpu=2", NULL, "gpu 2", "2x ? 15360: 15360 gpu",
     .warning = "gpu.product"},
    {"unreadable replicas mean shared", T4 "gpu.replicas=four", "gpu=8", NULL, "gpu 8 time-slicing/4", TWO_T4S,
     .warning = "gpu.replicas is ignored: \"four\""},
    {"unknown strategy is the weakest", T4 "gpu.replicas=4 gpu.sharing-strategy=MPS", "gpu=8", NULL,
     "gpu 8 time-slicing/4", TWO_T4S, .warning = "gpu.sharing-strategy"},
    {"unreadable GKE clients", L4 "mps " GKE "max-shared-clients-per-gpu=x", "gpu=8", NULL, "gpu 8 mps/8",
     "~nvidia-l4 23034: 23034 gpu", .own = "no-fractions", .warning = "max-shared-clients-per-gpu"},
    {"unreadable allocatable", T4, "gpu=1.5/2", NULL, "gpu 0 bad-inventory", TWO_T4S,
     .warning = "status.allocatable[nvidia.com/gpu] cannot be read: \"1.5\""},
    {"unreadable profile", "", "mig-big=1", NULL, "mig-big 1", "~? 0 mig: ~unknown 0 mig-big", .warning = "mig-big"},
    {"overlong resource", "", "mig-" FORTY FORTY "=1", .warning = "its name has over 79 bytes"},
    {"misspelt label", "gpupack.io/manged=true", .warning = "gpupack.io/manged is unknown"},
    {"misspelt value", "gpupack.io/managed=yes", .warning = "gpupack.io/managed is ignored: \"yes\""},
    {"the most cards", "gpu.count=64", "gpu=64", NULL, "gpu 64", .cards = "64x ? 0: 0 gpu"},
    {"one card too many", "", "gpu=65", NULL, "gpu 65 bad-inventory", "~? 0: 0 gpu", .warning = "at most 64 cards"},
    {"too many slices", SINGLE, "gpu=256", NULL, "gpu 256 bad-inventory", "~? 0 mig: ~1g.5gb 0 gpu",
     .warning = "255 devices"},
    {"a huge count", "gpu.count=2000000000", "gpu=1", NULL, "gpu 1 bad-inventory", "~? 0: 0 gpu", .warning = "at most"},
    {"a huge capacity", "", "gpu=1/1E", NULL, "gpu 1 bad-inventory", "~? 0: 0 gpu", .warning = "at most"},
};

static struct inventory *decode_text(const char *text)
{
    json_auto_t *quoted = json_from_apostrophes(text);
    json_auto_t *node = must(json_loads(json_string_value(quoted), 0, NULL));
    return node_decode(node);
}

TEST(reads_host_state_and_unquoted_values)
{
    struct inventory *inventory = decode_text(
        "{'metadata': {'labels': {'nvidia.com/gpu.count': 1, 'nvidia.com/gpu.replicas': 2,"
        " 'gpupack.io/allow-multiple-replicas': true}}, 'spec': {'unschedulable': true},"
        " 'status': {'capacity': {'cpu': 8, 'memory': '1Gi'}, 'allocatable': {'cpu': '7500m', 'nvidia.com/gpu': 2},"
        " 'conditions': [{'type': 'DiskPressure', 'status': 'True'}, {'type': 'Ready', 'status': 'Unknown'}]}}");
    AUTO_BUFFER pools = describe_pools(inventory);
    assert_string_equal(pools.data, "gpu 2 time-slicing/2 several");
    assert_int_equal(inventory->cpu_milli, 7500);
    assert_int_equal(inventory->memory_bytes, 1024 * MIB);
    assert_true(inventory->cordoned && !inventory->ready);
    assert_warns(inventory, NULL);
    inventory_destroy(inventory);
}

TEST(capacity_stands_in_for_allocatable)
{
    struct inventory *inventory = decode_text("{'status': {'capacity': {'nvidia.com/gpu': '3', 'cpu': 'many'}}}");
    AUTO_BUFFER pools = describe_pools(inventory);
    assert_string_equal(pools.data, "gpu 3");
    assert_true(inventory->cpu_milli == -1 && inventory->memory_bytes == -1);
    assert_true(inventory->ready && !inventory->cordoned);
    assert_warns(inventory, "status.capacity[cpu]");
    inventory_destroy(inventory);
}

static struct inventory *decode_row(const struct node_case *row)
{
    json_auto_t *node = node_from(row);
    struct inventory *inventory = node_decode(node);
    assert_well_formed(inventory);
    return inventory;
}

TEST(too_many_resources_close_them_all)
{
    AUTO_BUFFER resources = {0};
    for (int i = 1; i <= MAX_POOLS + 1; i++)
        buffer_printf(&resources, "mig-1g.%dgb=1 ", i);
    struct inventory *inventory = decode_row(&(struct node_case){.resources = resources.data});
    assert_int_equal(inventory->pool_count, MAX_POOLS);
    for (size_t i = 0; i < inventory->pool_count; i++)
        assert_int_equal(inventory->pools[i].closed, REFUSAL_BAD_INVENTORY);
    assert_warns(inventory, "32 GPU resources");
    inventory_destroy(inventory);
}

static const char *const h100_profiles[] = {"1g.10gb", "1g.10gb.me", "1g.20gb", "2g.20gb",
                                            "3g.40gb", "4g.40gb",    "7g.80gb"};

static bool try_adding(struct mig_layout *layout, struct mig_profile *profiles, const char *text)
{
    struct mig_name name;
    struct mig_layout trial = *layout;
    if (layout->count == MIG_MAX_INSTANCES || !mig_name_parse(text, &name))
        return false;
    profiles[trial.count] = mig_profile_of("H100", &name);
    trial.instances[trial.count++] = (struct mig_instance){&profiles[layout->count], MIG_ANY_START};
    if (!mig_layout_is_legal(&trial))
        return false;
    *layout = trial;
    return true;
}

/* The resources of cards that are each filled at random. */
static struct buffer random_slices(int card_count, unsigned *seed)
{
    int counts[ARRAY_LEN(h100_profiles)] = {0};
    for (int card = 0; card < card_count; card++) {
        struct mig_layout layout = {0};
        struct mig_profile profiles[MIG_MAX_INSTANCES];
        for (int attempt = 0; attempt < 12; attempt++) {
            size_t pick = rand_r(seed) % ARRAY_LEN(h100_profiles);
            counts[pick] += try_adding(&layout, profiles, h100_profiles[pick]);
        }
    }
    struct buffer resources = {0};
    for (size_t i = 0; i < ARRAY_LEN(h100_profiles); i++)
        buffer_printf(&resources, "mig-%s=%d ", h100_profiles[i], counts[i]);
    return resources;
}

TEST(guessed_layouts_are_legal_and_need_no_extra_card)
{
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        int card_count = 1 + round % 8;
        AUTO_BUFFER resources = random_slices(card_count, &seed);
        AUTO_BUFFER labels = {0};
        buffer_printf(&labels, MIXED "gpu.replicas=0 gpu.count=%d", card_count);
        struct inventory *inventory =
            decode_row(&(struct node_case){.labels = labels.data, .resources = resources.data});
        if ((int)inventory->card_count != card_count)
            fail_msg("%s took %zu cards, not %d", resources.data, inventory->card_count, card_count);
        struct mig_layout layout = {0};
        struct mig_profile profiles[MIG_MAX_INSTANCES];
        for (size_t i = 0; i < inventory->unit_count; i++) {
            if (i > 0 && inventory->units[i].card != inventory->units[i - 1].card)
                layout.count = 0;
            assert_true(try_adding(&layout, profiles, inventory->units[i].profile));
        }
        assert_warns(inventory, NULL);
        inventory_destroy(inventory);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_host_state_and_unquoted_values),
        cmocka_unit_test(capacity_stands_in_for_allocatable),
        cmocka_unit_test(too_many_resources_close_them_all),
        cmocka_unit_test(guessed_layouts_are_legal_and_need_no_extra_card),
    };
    return RUN_ROWS(configurations, reads_row) + RUN_ROWS(bad_input, reads_row) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
