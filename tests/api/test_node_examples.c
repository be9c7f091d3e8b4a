/* The Nodes in tests/nodes are synthetic: their labels follow the rules of NVIDIA's and GKE's device plugins. */
#include "base/json/yaml.h"
#include "tests/api/node_check.h"

#define H100 "NVIDIA-H100-80GB-HBM3 81559"
#define A100 "NVIDIA-A100-SXM4-40GB"

static const struct node_case examples[] = {
    {"whole", .pools = "gpu 8", .cards = "8x " H100 ": 81559 gpu"},
    {"time-slicing", .pools = "gpu 16 time-slicing/4", .cards = "4x Tesla-T4 15360: 15360 gpu"},
    {"time-slicing-renamed", .pools = "gpu.shared 16 time-slicing/8", .cards = "2x Tesla-T4 15360: 15360 gpu.shared"},
    {"mps", .pools = "gpu 8 mps/4", .cards = "2x " A100 " 40960: 40960 gpu"},
    {"mig-single", .pools = "gpu 14", .cards = "2x " A100 " 0 mig: 7x 1g.5gb 4864 gpu"},
    {"mig-mixed", .pools = "mig-1g.10gb 4, mig-2g.20gb 2, mig-3g.40gb 2",
     .cards = "2x " H100 " mig: 3g.40gb 40320 mig-3g.40gb, 2g.20gb 20096 mig-2g.20gb, 2x 1g.10gb 9984 mig-1g.10gb"},
    {"mig-mixed-partial", .pools = "gpu 2, mig-1g.10gb 4, mig-3g.40gb 2",
     .cards = "2x ~" H100 " mig: ~3g.40gb 40320 mig-3g.40gb, 2x ~1g.10gb 9984 mig-1g.10gb; 2x " H100 ": 81559 gpu"},
    {"mig-mixed-time-slicing",
     .pools = "gpu 4 time-slicing/4, mig-1g.10gb 4 time-slicing/2, mig-2g.20gb 1, mig-3g.40gb 3 time-slicing/3",
     .cards = H100 " mig: 3g.40gb 40320 mig-3g.40gb, 2g.20gb 20096 mig-2g.20gb, 2x 1g.10gb 9984 mig-1g.10gb; " H100
                   ": 81559 gpu"},
    {"mig-single-invalid", .cards = "~" A100 " 0 mig", .warning = "does not suit the single strategy"},
    {"heterogeneous", .pools = "gpu 3", .cards = A100 " 40960: 40960 gpu; 2x ~? 0: 0 gpu",
     .warning = "has 3 devices behind nvidia.com/gpu, but the labels describe 1"},
    {"time-slicing-xid", .pools = "gpu 15 time-slicing/4 unhealthy", .cards = "4x Tesla-T4 15360: 15360 gpu",
     .warning = "only 15 of 16 replicas are healthy"},
    {"plugin-off", .cards = "4x " A100 " 40960: 40960 none"},
    {"gke-time-sharing", .pools = "gpu 8 time-slicing/4", .cards = "2x ~nvidia-l4 23034: 23034 gpu",
     .own = "no-fractions"},
};

static const struct node_case example_cluster[] = {
    {"h100-whole", .pools = "gpu 4", .cards = "4x " H100 ": 81559 gpu"},
    {"t4-time-sliced", .pools = "gpu 8 time-slicing/4", .cards = "2x Tesla-T4 15360: 15360 gpu"},
    {"a100-mps", .pools = "gpu 8 mps/4", .cards = "2x " A100 " 40960: 40960 gpu"},
    {"a100-mig-single", .pools = "gpu 7", .cards = A100 " 0 mig: 7x 1g.5gb 4864 gpu"},
    {"h100-mig-mixed", .pools = "mig-1g.10gb 4, mig-2g.20gb 2, mig-3g.40gb 2",
     .cards = "2x " H100 " mig: 3g.40gb 40320 mig-3g.40gb, 2g.20gb 20096 mig-2g.20gb, 2x 1g.10gb 9984 mig-1g.10gb"},
    {"l4-gke-time-shared", .pools = "gpu 8 time-slicing/4", .cards = "2x ~nvidia-l4 23034: 23034 gpu",
     .own = "no-fractions"},
    {"t4-managed", .own = "open", .cards = "2x Tesla-T4 15360: 14910 own"},
    {"h100-managed", .own = "open",
     .cards = H100 ": 81559 own; " H100 " mig: 2g.20gb 20096 own, 2x 1g.10gb 9984 own, 3g.40gb 40320 own"},
};

static const struct health_case {
    const char *name;
    enum health health;
} healths[] = {{"whole", HEALTH_GOOD}, {"time-slicing-xid", HEALTH_UNKNOWN}, {"plugin-off", HEALTH_UNKNOWN}};

static json_t *load_example(const char *name)
{
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "tests/nodes/%s.json", name);
    json_t *node = json_load_file(path.data, 0, NULL);
    assert_non_null(node);
    return node;
}

static void reads_example(void **state)
{
    const struct node_case *row = *state;
    json_auto_t *node = load_example(row->name);
    assert_reads_as(node, row);
}

static void reads_node_of_example_cluster(void **state)
{
    const struct node_case *row = *state;
    struct error err;
    AUTO_BUFFER text = {0};
    assert_int_equal(buffer_add_file(&text, "deploy/examples/cluster.yaml", MIB, &err), 0);
    json_auto_t *documents = yaml_parse((struct span){text.data, text.length}, &err);
    const json_t *node = json_array_get(tree_get(json_array_get(documents, 0), "items"), row - example_cluster);
    assert_string_equal(tree_text(node, "metadata", "name"), row->name);
    assert_reads_as(node, row);
}

static void states_only_known_health(void **state)
{
    const struct health_case *row = *state;
    json_auto_t *node = load_example(row->name);
    struct inventory *inventory = node_decode(node);
    assert_true(inventory->card_count > 0);
    for (size_t i = 0; i < inventory->card_count; i++)
        assert_int_equal(inventory->cards[i].health, row->health);
    inventory_destroy(inventory);
}

int main(void)
{
    return RUN_ROWS(examples, reads_example) + RUN_ROWS(example_cluster, reads_node_of_example_cluster) +
           RUN_ROWS(healths, states_only_known_health);
}
