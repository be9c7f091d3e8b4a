#include "tests/support/world.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/node/node.h"
#include "api/pod/record.h"
#include "base/json/tree.h"
#include "base/json/yaml.h"

json_t *yaml_of(const char *format, ...)
{
    char text[16384];
    va_list args;
    va_start(args, format);
    size_t length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct error err;
    json_auto_t *documents = yaml_parse((struct span){text, length}, &err);
    if (!documents)
        fail_msg("%s in %s", err.text, text);
    return json_incref(json_array_get(documents, 0));
}

void add_node(struct ledger *ledger, const char *name, const char *labels, const char *inventory,
              const char *allocatable)
{
    json_auto_t *node =
        yaml_of("{metadata: {labels: {%s}, annotations: {}}, status: {allocatable: {%s}}}", labels, allocatable);
    if (inventory) {
        json_auto_t *tree = yaml_of("{version: 1, gpus: [%s]}", inventory);
        AUTO_BUFFER text = {0};
        tree_write(tree, &text);
        json_object_set_new(tree_get(node, "metadata", "annotations"), "gpupack.io/inventory", json_string(text.data));
    }
    ledger_node_seen(ledger, name, node_decode(node));
}

void add_managed_node(struct ledger *ledger, const char *name, const int *memory_mib)
{
    AUTO_BUFFER cards = {0};
    for (int i = 0; memory_mib[i]; i++)
        buffer_printf(&cards, "{uuid: GPU-%s-%d, model: Tesla-T4, memoryMiB: %d},", name, i, memory_mib[i]);
    add_node(ledger, name, "gpupack.io/managed: 'true'", cards.data, "cpu: 16, memory: 64Gi");
}

json_t *pod_with(const char *uid, const char *limits)
{
    return yaml_of("{metadata: {name: %s, uid: %s, resourceVersion: '1'},"
                   " spec: {containers: [{name: main, resources: {limits: {%s}}}]}}",
                   uid, uid, limits);
}

static void decode(const json_t *tree, struct pod *pod)
{
    struct error err;
    if (pod_decode(tree, POD_FROM_FILE, pod, &err) < 0)
        fail_msg("%s", err.text);
}

void see_pod(struct ledger *ledger, const json_t *tree)
{
    AUTO_POD pod = {0};
    decode(tree, &pod);
    ledger_pod_seen(ledger, &pod);
}

const char *filter(struct ledger *ledger, const json_t *tree, int64_t now_ms)
{
    AUTO_POD pod = {0};
    decode(tree, &pod);
    uint32_t nodes[64];
    float costs[64];
    struct decision decision = {.nodes = nodes, .costs = costs};
    for (size_t i = 0; i < ledger->cluster.node_count; i++)
        if (ledger->cluster.nodes[i].name)
            nodes[decision.count++] = i;
    assert_int_equal(ledger_decide(ledger, &pod, &decision, now_ms, &(struct error){0}), 0);
    return decision.best < decision.count ? ledger->cluster.nodes[nodes[decision.best]].name : "";
}

int begin_bind(struct ledger *ledger, json_t *tree, const char *node, struct ticket *ticket)
{
    struct bind_order order = {.uid = tree_text(tree, "metadata", "uid"),
                               .namespace = "default",
                               .name = tree_text(tree, "metadata", "name"),
                               .node = node,
                               .wants_allocation = true};
    struct bind_start start;
    int result = ledger_bind_begin(ledger, &order, &start, &(struct error){0});
    const struct allocation *given = start.allocation;
    if (given) {
        json_object_set_new(tree_get(tree, "metadata"), "annotations",
                            record_encode(given->needs, &given->node, &given->placement, ""));
        json_object_set_new(tree_get(tree, "spec"), "nodeName", json_string(node));
    }
    *ticket = start.ticket;
    allocation_destroy(start.allocation);
    return result == BIND_NO_ROOM ? -1 : result;
}

const struct node *node_named(const struct ledger *ledger, const char *name)
{
    uint32_t node = cluster_find(&ledger->cluster, key_of(name));
    return node == NO_NODE ? NULL : &ledger->cluster.nodes[node];
}

int free_mib(const struct ledger *ledger, const char *node, size_t device)
{
    const struct node *found = must((void *)node_named(ledger, node));
    assert_true(device < found->device_count);
    return found->devices[device].free_mib;
}

struct ledger *new_ledger(void)
{
    return ledger_create((struct ledger_settings){policy_create(DEFAULT_POLICY), .hold_ms = HOLD_MS});
}

void end_ledger(struct ledger **ledger)
{
    ledger_destroy(*ledger);
}
