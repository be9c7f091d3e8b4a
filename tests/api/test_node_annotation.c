#include "tests/api/node_check.h"

#define MANAGED "gpupack.io/managed=true"
#define GPUS(cards) "{'version': 1, 'gpus': [" cards "]}"
#define T4(id, more) "{'uuid': 'GPU-" id "', 'model': 'T4', 'memoryMiB': 15360" more "}"
#define BAD ", 'healthy': false"
#define H100(slices, more) "{'uuid': 'GPU-h', 'model': 'H100', 'memoryMiB': 81559, 'slices': [" slices "]" more "}"
#define SLICE(id, profile, more) "{'uuid': 'MIG-" id "', 'profile': '" profile "'" more "}"
#define HALF(id, more) SLICE(id, "3g.40gb", ", 'memoryMiB': 40320" more)
#define HALVES HALF("a", "") "," HALF("b", "")
#define PAIR GPUS(T4("a", "") "," T4("b", ""))
#define ONE_BAD GPUS(T4("a", BAD) "," T4("b", ""))
#define FORTY "0123456789012345678901234567890123456789"

static const struct node_case inventories[] = {
    {"reserved memory is not usable", MANAGED, "gpu=0", GPUS(T4("a", ", 'reservedMiB': 450")),
     .cards = "T4 15360: 14910 own", .own = "open"},
    {"the least card, and unknown keys", MANAGED, "",
     "{'version':1,'x':[],'gpus':[{'uuid':'GPU-a','memoryMiB':800,'x':1}]}", .cards = "? 800: 800 own", .own = "open"},
    {"a bad card is still ours", MANAGED, "", ONE_BAD, .cards = "T4 15360 bad: 15360 own; T4 15360: 15360 own",
     .own = "open"},
    {"MIG with no slices", MANAGED, "", GPUS(H100("", "")), .cards = "H100 81559 mig", .own = "open"},
    {"slice memory from the table", MANAGED, "", GPUS(H100(SLICE("a", "1g.10gb+me", ""), "")),
     .cards = "H100 81559 mig: ~1g.10gb+me 9984 own", .own = "open"},
    {"subdivided slices share memory", MANAGED, "",
     GPUS(H100(SLICE("a", "1c.3g.40gb", ", 'start': 4") "," SLICE("b", "2c.3g.40gb", ", 'start': 4"), "")),
     .cards = "H100 81559 mig: ~1c.3g.40gb 13440 own, ~2c.3g.40gb 26880 own", .own = "open"},
    {"not managed", "", "", PAIR, .cards = "2x T4 15360: 15360 none"},
    {"managed with no inventory", MANAGED, .own = "bad-inventory", .warning = "has no gpupack.io/inventory"},
    {"managed while capacity lingers", MANAGED, "gpu=0/2", PAIR, "gpu 0", "2x T4 15360: 15360 gpu", "conflict",
     "gpu.deploy.device-plugin=false"},
    {"managed during a MIG change", MANAGED " mig.config.state=pending", "", PAIR, "", "2x T4 15360: 15360 own",
     "mig-changing", "MIG change"},

    {"it outranks the labels", "gpu.product=A100 gpu.count=1", "gpu=2", PAIR, "gpu 2",
     .cards = "2x T4 15360: 15360 gpu"},
    {"slices find their pool", "", "gpu=1 mig-3g.40gb=2", GPUS(H100(HALVES, "") "," T4("t", "")),
     "gpu 1, mig-3g.40gb 2", .cards = "H100 81559 mig: 2x 3g.40gb 40320 mig-3g.40gb; T4 15360: 15360 gpu"},
    {"single strategy with no labels", "", "gpu=2", GPUS(H100(HALVES, "")), "gpu 2",
     .cards = "H100 81559 mig: 2x 3g.40gb 40320 gpu"},
    {"the plugin has more", "", "gpu=3", PAIR, "gpu 3", "2x T4 15360: 15360 gpu; ~? 0: 0 gpu",
     .warning = "has 3 devices behind nvidia.com/gpu, but the gpupack.io/inventory annotation has 2"},
    {"the plugin has fewer", "", "gpu=1", PAIR, "gpu 1", "2x T4 15360: 15360 gpu", .warning = "annotation has 2"},
    {"the plugin lacks a resource", "", "gpu=1", GPUS(T4("t", "") "," H100(HALVES, "")), "gpu 1",
     "T4 15360: 15360 gpu; H100 81559 mig: 2x 3g.40gb 40320 none", .warning = "no resource for 2"},
    {"a bad card is still allocatable", "", "gpu=2", ONE_BAD, "gpu 2 1 bad",
     "T4 15360 bad: 15360 gpu; T4 15360: 15360 gpu", .warning = "still offers a card"},
    {"a bad card is no longer allocatable", "", "gpu=1/2", ONE_BAD, "gpu 1",
     "T4 15360 bad: 15360 gpu; T4 15360: 15360 gpu", .warning = "Only 1 of the 2"},
    {"a bad card's replicas are listed", "gpu.replicas=4", "gpu=8", ONE_BAD, "gpu 8 time-slicing/4 unhealthy",
     "T4 15360 bad: 15360 gpu; T4 15360: 15360 gpu", .warning = "still offers a card"},
    {"the plugin has dropped the bad card", "gpu.replicas=4", "gpu=4", ONE_BAD, "gpu 4 time-slicing/4",
     .cards = "T4 15360 bad: 15360 none; T4 15360: 15360 gpu"},
    {"a bad card's other slice is listed", "", "mig-3g.40gb=1/2", GPUS(H100(HALVES, BAD)), "mig-3g.40gb 1 2 bad",
     "H100 81559 mig bad: 2x 3g.40gb 40320 mig-3g.40gb", .warning = "still offers a card"},
    {"a bad inventory falls back to labels", "gpu.product=L4 gpu.count=1", "gpu=1", GPUS(T4("a", "") ",7"), "gpu 1",
     "L4 0: 0 gpu", .warning = "gpus[1]: must be an object"},
};

static const struct fault {
    const char *name, *inventory, *message;
} faults[] = {
    {"not JSON", "{'version': 1,", "bad JSON at line 1, column 14"},
    {"repeated key", "{'version': 1, 'version': 1}", "duplicate object key"},
    {"no version", "{'gpus': []}", "version must be the number 1"},
    {"later version", "{'version': 2, 'gpus': []}", "version 2 is unknown"},
    {"no list", "{'version': 1}", "gpus must be an array"},
    {"no UUID", GPUS("{'memoryMiB': 1}"), "gpus[0]: uuid is missing"},
    {"comma in a UUID", GPUS(T4("a,GPU-b", "")), "uuid \"GPU-a,GPU-b\" must be"},
    {"a word for a UUID", GPUS("{'uuid': 'all', 'memoryMiB': 1}"), "uuid \"all\" must be GPU-"},
    {"overlong UUID", GPUS(T4(FORTY FORTY, "")), "63 characters at most"},
    {"repeated UUID", GPUS(T4("a", "") "," T4("A", "")), "gpus[1]: uuid GPU-A is listed twice"},
    {"repeated index", GPUS(T4("a", "") "," T4("b", ", 'index': 0")), "index 0 is listed twice"},
    {"no memory", GPUS("{'uuid': 'GPU-a'}"), "memoryMiB is missing"},
    {"memory as text", GPUS("{'uuid': 'GPU-a', 'memoryMiB': '16Gi'}"), "memoryMiB must be a whole number"},
    {"memory in bytes", GPUS("{'uuid': 'GPU-a', 'memoryMiB': 16106127360}"), "from 1 to 4194304"},
    {"all reserved", GPUS(T4("a", ", 'reservedMiB': 15360")), "reservedMiB must be a whole number from 0 to 15359"},
    {"health as text", GPUS(T4("a", ", 'healthy': 'false'")), "healthy must be true or false"},
    {"overlong model", GPUS("{'uuid': 'GPU-a', 'model': '" FORTY FORTY "'}"), "model must be a string of at most 63"},
    {"slices as an object", GPUS(T4("a", ", 'slices': {}")), "slices must be an array"},
    {"bad profile", GPUS(H100(SLICE("a", "half", ""), "")), "gpus[0]: slices[0]: profile \"half\""},
    {"repeated slice", GPUS(H100(HALF("a", "") "," HALF("a", ""), "")), "uuid MIG-a is listed twice"},
    {"overlap", GPUS(H100(HALF("a", ", 'start': 4") "," HALF("b", ", 'start': 4"), "")), "slices[1]: 3g.40gb overlaps"},
    {"forbidden start", GPUS(H100(HALF("a", ", 'start': 2"), "")), "a start that its profile forbids"},
    {"too many slices", GPUS(H100(HALVES "," SLICE("c", "1g.10gb", ""), "")), "slices[2]: 1g.10gb"},
    {"too much slice memory", GPUS(H100(SLICE("a", "7g.80gb", ", 'memoryMiB': 90000"), "")), "more than the card's"},
    {"slice of unknown size", GPUS(H100(SLICE("a", "1g.99gb", ""), "")), "memoryMiB is needed"},
};

static void assert_refused(const char *inventory, const char *message)
{
    struct node_case row = {.labels = MANAGED, .inventory = inventory, .own = "bad-inventory", .warning = message};
    json_auto_t *node = node_from(&row);
    assert_reads_as(node, &row);
}

static void hands_out_nothing(void **state)
{
    const struct fault *row = *state;
    assert_refused(row->inventory, row->message);
}

TEST(too_many_cards_are_refused)
{
    AUTO_BUFFER cards = {0};
    AUTO_BUFFER inventory = {0};
    for (int i = 0; i <= MAX_CARDS; i++)
        buffer_printf(&cards, "%s" T4("%d", ""), i ? "," : "", i);
    buffer_printf(&inventory, GPUS("%s"), cards.data);
    assert_refused(inventory.data, "gpus[64]: a node may have at most 64 cards");
}

TEST(keeps_indexes_uuids_and_starts)
{
    json_auto_t *node = node_from(
        &(struct node_case){.inventory = GPUS(T4("t", ", 'index': 5") "," H100(HALF("a", ", 'start': 4"), ""))});
    struct inventory *inventory = node_decode(node);
    assert_int_equal(inventory->unit_count, 2);
    assert_int_equal(inventory->cards[0].index, 5);
    assert_int_equal(inventory->cards[1].index, 1);
    assert_int_equal(inventory->cards[1].health, HEALTH_GOOD);
    assert_string_equal(inventory->units[0].uuid, "GPU-t");
    assert_string_equal(inventory->units[1].uuid, "MIG-a");
    assert_int_equal(inventory->units[1].start, 4);
    assert_int_equal(inventory->units[1].compute, 42);
    inventory_destroy(inventory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(too_many_cards_are_refused),
        cmocka_unit_test(keeps_indexes_uuids_and_starts),
    };
    return RUN_ROWS(inventories, reads_row) + RUN_ROWS(faults, hands_out_nothing) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
