#include "bench/fleet.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/node/node.h"
#include "api/pod/record.h"
#include "base/json/tree.h"
#include "cli/simulate/manifest.h"
#include "ledger/decide.h"
#include "ledger/views.h"

enum {
    CARDS = 8,
    REPLICAS = 4,
    FILL_CHOICES = 256, /* nodes offered to each pod while filling, which keeps set-up linear */
};

static const struct {
    const char *name;
    int memory_mib;
} models[] = {{"NVIDIA-H100-80GB-HBM3", 81559}, {"NVIDIA-A100-SXM4-40GB", 40960}, {"NVIDIA-L4", 23034}};

size_t fleet_random(struct fleet *fleet, size_t below)
{
    return nrand48(fleet->random) % MAX(below, 1);
}

size_t fleet_pick_leaver(struct fleet *fleet)
{
    size_t at = fleet_random(fleet, fleet->running_count), pod = fleet->running[at];
    fleet->running[at] = fleet->running[--fleet->running_count];
    return pod;
}

struct label fleet_node_name(size_t node)
{
    struct label name;
    snprintf(name.text, sizeof name.text, "gke-prod-gpu-pool-%08x-%06zu", (unsigned)(node / 100 * 2654435761U), node);
    return name;
}

struct label fleet_pod_name(size_t pod)
{
    struct label name;
    snprintf(name.text, sizeof name.text, "pod-%zu", pod);
    return name;
}

json_t *fleet_node(const struct fleet *fleet, size_t node)
{
    struct node_spec spec = {.cpu_milli = 128000,
                             .memory_mib = 1 << 20,
                             .cards = CARDS,
                             .card_mib = models[node % ARRAY_LEN(models)].memory_mib,
                             .model = models[node % ARRAY_LEN(models)].name};
    if (fleet->plugin)
        spec.replicas = node % 4 == 3 ? REPLICAS : 1;
    json_t *tree = manifest_node(&spec, node);
    json_object_set_new(tree_get(tree, "metadata"), "name", json_string(fleet_node_name(node).text));
    return tree;
}

/* A pod's shape follows from its number, and every shape is equally common. */
static struct pod_spec spec_of(const struct fleet *fleet, size_t pod)
{
    size_t shape = key_of_bytes(&pod, sizeof pod) % FLEET_SHAPES;
    uint64_t bits = key_of_bytes(&shape, sizeof shape);
    int kind = shape % 20, size = 1 + bits % 70, cards = kind < 19 ? 1 : 2 << (bits >> 8) % 3;
    int64_t millis = (kind < 16 && !fleet->plugin ? 60 * size : 3000 * cards) + (int)((bits >> 16) % 40) * 100;
    struct pod_spec spec = {millis, millis * (int)(2 + (bits >> 24) % 6), cards, .plugin = fleet->plugin};
    if (!fleet->plugin && kind < 11)
        spec.gpu_mib = 512 * size;
    if (!fleet->plugin && kind >= 7 && kind < 16)
        spec.compute = 5 + (int)((bits >> 32) % 60);
    return spec;
}

json_t *fleet_pod(const struct fleet *fleet, size_t pod)
{
    struct pod_spec spec = spec_of(fleet, pod);
    struct label name = fleet_pod_name(pod);
    json_t *tree = manifest_pod(&spec, pod);
    json_object_set_new(tree, "metadata",
                        json_pack("{s:s, s:s, s:s, s:{s:s}}", "name", name.text, "namespace", "bench", "uid", name.text,
                                  "labels", "app", "bench"));
    return tree;
}

uint32_t fleet_place(struct fleet *fleet, const json_t *tree, struct decision *decision, json_t **annotations)
{
    AUTO_POD pod = {0};
    struct error err;
    if (pod_decode(tree, POD_FROM_FILE, &pod, &err) < 0 || !pod.needs)
        abort();
    struct allocation *given = NULL;
    uint32_t node = ledger_place(fleet->ledger, &pod, decision, annotations ? &given : NULL);
    if (given)
        *annotations = record_encode(given->needs, &given->node, &given->placement, "");
    allocation_destroy(given);
    return node;
}

static double share_booked(const struct fleet *fleet, const char *uid)
{
    AUTO_POD_VIEW pod = ledger_view_pod(fleet->ledger, uid);
    const struct node *node = &ledger_cluster(fleet->ledger)->nodes[pod.node];
    double cards = 0;
    for (size_t i = 0; i < pod.booking.item_count; i++) {
        const struct booking_item *item = &pod.booking.items[i];
        cards += item->seats ? (double)item->seats / node->pools[0].replicas
                             : (double)item->amount.memory_mib / node->devices[0].memory_mib;
    }
    return cards / CARDS / (double)fleet->node_count;
}

static void save_object(struct fleet *fleet, const json_t *object)
{
    buffer_add_text(&fleet->saved, fleet->saved.length ? "," : "{\"kind\":\"List\",\"items\":[");
    tree_write(object, &fleet->saved);
}

static void save_pods(struct fleet *fleet, const json_t *records)
{
    for (size_t i = 0; i < fleet->running_count; i++) {
        size_t number = fleet->running[i];
        json_auto_t *pod = fleet_pod(fleet, number);
        AUTO_POD_VIEW placed = ledger_view_pod(fleet->ledger, fleet_pod_name(number).text);
        json_object_set(tree_get(pod, "metadata"), "annotations", json_array_get(records, number));
        json_object_set_new(tree_get(pod, "spec"), "nodeName", json_string(fleet_node_name(placed.node).text));
        save_object(fleet, pod);
    }
    buffer_add_text(&fleet->saved, "]}");
}

static void fill(struct fleet *fleet, json_t *records)
{
    uint32_t nodes[FILL_CHOICES];
    float costs[FILL_CHOICES];
    struct decision decision = {.count = MIN(fleet->node_count, FILL_CHOICES), .nodes = nodes, .costs = costs};
    double full = 0;
    for (size_t misses = 0; full < 0.85 && misses < 1000;) {
        size_t number = fleet->pods_made++, first = fleet_random(fleet, fleet->node_count);
        for (size_t i = 0; i < decision.count; i++)
            nodes[i] = (first + i) % fleet->node_count;
        json_auto_t *pod = fleet_pod(fleet, number);
        json_t *annotations = json_null();
        misses = fleet_place(fleet, pod, &decision, records ? &annotations : NULL) == NO_NODE ? misses + 1 : 0;
        json_array_append_new(records, annotations);
        if (misses)
            continue;
        *APPEND(fleet->running, fleet->running_count) = number;
        full += share_booked(fleet, fleet_pod_name(number).text);
    }
    while (full > 0.70) {
        struct label uid = fleet_pod_name(fleet_pick_leaver(fleet));
        full -= share_booked(fleet, uid.text);
        ledger_pod_gone(fleet->ledger, uid.text);
    }
}

struct fleet *fleet_create(size_t node_count, bool plugin, bool save, unsigned seed)
{
    struct fleet *fleet = NEW(struct fleet);
    *fleet = (struct fleet){.node_count = node_count, .plugin = plugin, .random = {seed, seed >> 16, 1}};
    fleet->ledger = ledger_create((struct ledger_settings){policy_create(DEFAULT_POLICY), .hold_ms = 5000});
    for (size_t i = 0; i < node_count; i++) {
        json_auto_t *node = fleet_node(fleet, i);
        ledger_node_seen(fleet->ledger, fleet_node_name(i).text, node_decode(node));
        if (save)
            save_object(fleet, node);
    }
    json_auto_t *records = save ? json_array() : NULL;
    fill(fleet, records);
    if (save)
        save_pods(fleet, records);
    return fleet;
}

void fleet_destroy(struct fleet *fleet)
{
    ledger_destroy(fleet->ledger);
    buffer_free(&fleet->saved);
    free(fleet->running);
    free(fleet);
}
