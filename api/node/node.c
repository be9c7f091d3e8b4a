/* api/node/node.c: runs the steps of reading a Node, and decides who hands out its cards. */
#include "api/node/node.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/node/label.h"
#include "api/node/report.h"

#define MANAGED_LABEL GPUPACK_PREFIX "managed"
#define REPLICAS_LABEL GPUPACK_PREFIX "allow-multiple-replicas"
#define FRACTIONS_LABEL GPUPACK_PREFIX "fractions"
#define UPGRADE_STATE_LABEL NVIDIA_PREFIX "gpu-driver-upgrade-state"
#define MIG_STATE_LABEL NVIDIA_PREFIX "mig.config.state"

enum {
    MAX_UNKNOWN_KEY_WARNINGS = 8,
};

static bool is_ready(const json_t *node)
{
    const json_t *ready = tree_find(tree_get(node, "status", "conditions"), "type", "Ready");
    return !ready || json_is_true(tree_get(ready, "status")) || tree_is(ready, "status", "True");
}

static const char *const booleans[] = {"false", "true", NULL};

static bool label_is_true(struct node_reading *reading, const char *key)
{
    return label_choice(reading, key, booleans) == true;
}

static void warn_of_unknown_keys(struct inventory *inventory, json_t *map, const char *what, const char *const *known)
{
    int warnings = 0;
    tree_each_member (key, value, map) {
        bool unknown = after_prefix(key, GPUPACK_PREFIX) != NULL;
        for (size_t i = 0; unknown && known[i]; i++)
            unknown = strcmp(key, known[i]) != 0;
        if (unknown && warnings++ < MAX_UNKNOWN_KEY_WARNINGS)
            inventory_warn(inventory, "%s %s is unknown to gpupack and is ignored. Check its spelling.", what,
                           quotable(key));
    }
}

static void read_hardware(struct node_reading *reading, const json_t *annotations, const json_t *status)
{
    const json_t *annotation = tree_get(annotations, INVENTORY_ANNOTATION);
    struct error err;
    if (gke_labels_apply(reading))
        gke_labels_read(reading);
    else
        nvidia_labels_read(reading);
    cloud_labels_read(reading);
    hami_annotation_read(reading, annotations, status);
    if (annotation && annotation_read(reading, annotation, &err) < 0)
        inventory_warn(reading->inventory, "Annotation " INVENTORY_ANNOTATION " is ignored until it is corrected: %s.",
                       err.text);
    stale_pools_drop(reading);
    pools_settle_sharing(reading);
    if (!reading->annotated && !reading->over_limit)
        labelled_cards_add(reading);
    pools_fill(reading);
    isolation_judge(reading);
}

static enum refusal take_own_cards(const struct node_reading *reading, bool has_annotation)
{
    struct inventory *inventory = reading->inventory;
    if (reading->plugin_present) {
        inventory_warn(inventory,
                       "The node is labelled " MANAGED_LABEL " but still has nvidia.com GPU capacity, so "
                       "gpupack hands out nothing itself. Label it " NVIDIA_PREFIX "gpu.deploy.device-plugin=false "
                       "and wait five minutes for the capacity to reach zero.");
        return REFUSAL_PLUGIN_CONFLICT;
    }
    if (!has_annotation)
        inventory_warn(inventory, "The node is labelled " MANAGED_LABEL " but has no " INVENTORY_ANNOTATION
                                  " annotation. Add one that lists its cards.");
    if (!reading->annotated)
        return REFUSAL_BAD_INVENTORY;
    for (size_t i = 0; i < inventory->unit_count; i++)
        inventory->units[i].pool = POOL_OWN;
    return REFUSAL_NONE;
}

/* Why the container of a fraction would start there with no GPU and no error; or NULL. */
static const char *fraction_obstacle(const struct node_reading *reading, const json_t *node)
{
    if (gke_serves_gpus(reading))
        return "under GKE's own device plugin nothing reads " VISIBLE_DEVICES_VARIABLE;
    if (after_prefix(tree_text(node, "status", "nodeInfo", "osImage"), "Bottlerocket"))
        return "Bottlerocket ignores " VISIBLE_DEVICES_VARIABLE " by default";
    return NULL;
}

static void close_to_fractions(struct node_reading *reading, const json_t *node)
{
    struct inventory *inventory = reading->inventory;
    int allowed = label_choice(reading, FRACTIONS_LABEL, booleans);
    const char *obstacle = allowed < 0 ? fraction_obstacle(reading, node) : NULL;
    bool open = inventory->own_closed == REFUSAL_NONE || inventory->own_closed == REFUSAL_NOT_MANAGED;
    if (!open || !inventory->card_count || (allowed && !obstacle))
        return;
    inventory->own_closed = REFUSAL_NO_FRACTIONS;
    if (!obstacle)
        inventory_warn(inventory, "The node takes no fractions, since it is labelled " FRACTIONS_LABEL "=false.");
    else if (reading->annotated)
        inventory_warn(inventory,
                       "The node takes no fractions: %s, so their containers would get no GPU. If its runtime has been "
                       "set up to obey that variable, label it " FRACTIONS_LABEL "=true.",
                       obstacle);
}

static const char *label_paused_for(json_t *labels, const char *pause)
{
    tree_each_member (key, value, labels)
        if (after_prefix(key, NVIDIA_PREFIX "gpu.deploy.") && strstr(tree_string_or_empty(value), pause))
            return key;
    return NULL;
}

const char *mig_change_label(json_t *labels)
{
    if (tree_is(labels, MIG_STATE_LABEL, "pending") || tree_is(labels, MIG_STATE_LABEL, "rebooting"))
        return MIG_STATE_LABEL;
    return label_paused_for(labels, "paused-for-mig-change");
}

/* The pause ends when the old driver is unloaded, which can be minutes before the new one is ready. */
const char *driver_upgrade_label(json_t *labels)
{
    if (tree_is(labels, UPGRADE_STATE_LABEL, "pod-restart-required") ||
        tree_is(labels, UPGRADE_STATE_LABEL, "validation-required"))
        return UPGRADE_STATE_LABEL;
    return label_paused_for(labels, "paused-for-driver-upgrade");
}

static void close_node(struct inventory *inventory, enum refusal refusal)
{
    inventory->own_closed = refusal;
    for (size_t i = 0; i < inventory->pool_count; i++)
        inventory->pools[i].closed = refusal;
}

static void close_during_changes(struct inventory *inventory, json_t *labels)
{
    if (tree_is(labels, MIG_STATE_LABEL, "failed"))
        inventory_warn(inventory, "The last MIG change failed (" MIG_STATE_LABEL "). See the MIG manager's log.");
    if (tree_is(labels, UPGRADE_STATE_LABEL, "upgrade-failed"))
        inventory_warn(inventory, "The last driver upgrade failed (" UPGRADE_STATE_LABEL "). See the node's events.");
    const char *upgrade = driver_upgrade_label(labels), *key = upgrade ? upgrade : mig_change_label(labels);
    if (!key)
        return;
    inventory_warn(inventory, "The node takes no GPU pods until its %s ends (%s=%s).",
                   upgrade ? "driver upgrade" : "MIG change", quotable(key), quotable(tree_text(labels, key)));
    close_node(inventory, upgrade ? REFUSAL_DRIVER_CHANGING : REFUSAL_MIG_CHANGING);
}

static uint64_t traits_key(const json_t *node)
{
    AUTO_BUFFER traits = {0};
    buffer_add_text(&traits, tree_text(node, "metadata", "uid"));
    tree_write(tree_get(node, "spec", "unschedulable"), &traits);
    tree_write(tree_get(node, "spec", "taints"), &traits);
    uint64_t key = key_of(traits.data);
    json_t *labels = tree_get(node, "metadata", "labels");
    tree_each_member (name, value, labels)
        key += XXH3_64bits_withSeed(name, strlen(name), key_of(tree_string_or_empty(value)));
    return key;
}

struct inventory *node_decode(const json_t *node)
{
    static const char *const our_labels[] = {MANAGED_LABEL, REPLICAS_LABEL, FRACTIONS_LABEL, NULL};
    static const char *const our_annotations[] = {INVENTORY_ANNOTATION, CLEAR_FAULTS_ANNOTATION, NULL};
    struct inventory *inventory = NEW(struct inventory);
    struct node_reading reading = {.inventory = inventory, .labels = tree_get(node, "metadata", "labels")};
    json_t *annotations = tree_get(node, "metadata", "annotations");
    const json_t *annotation = tree_get(annotations, INVENTORY_ANNOTATION);

    inventory->cordoned = json_is_true(tree_get(node, "spec", "unschedulable"));
    inventory->discouraged = tree_find(tree_get(node, "spec", "taints"), "effect", "PreferNoSchedule");
    snprintf(inventory->uid, sizeof inventory->uid, "%.36s", tree_text(node, "metadata", "uid"));
    inventory->traits_key = traits_key(node);
    inventory->ready = is_ready(node);
    warn_of_unknown_keys(inventory, reading.labels, "Label", our_labels);
    warn_of_unknown_keys(inventory, annotations, "Annotation", our_annotations);
    reading.several_replicas = label_is_true(&reading, REPLICAS_LABEL);

    resources_read(&reading, tree_get(node, "status"));
    foreign_resources_read(&reading, tree_get(node, "status"));
    read_hardware(&reading, annotations, tree_get(node, "status"));
    inventory->own_closed =
        label_is_true(&reading, MANAGED_LABEL) ? take_own_cards(&reading, annotation != NULL) : REFUSAL_NOT_MANAGED;
    if (reading.annotated && tree_get(annotations, REPORT_ANNOTATION))
        report_read(tree_get(annotations, REPORT_ANNOTATION), inventory);
    close_to_fractions(&reading, node);
    foreign_close(&reading);
    close_during_changes(inventory, reading.labels);

    free(reading.advertised);
    free(reading.facts);
    return inventory;
}
