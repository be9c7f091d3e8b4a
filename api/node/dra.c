#include "api/node/dra.h"

#include "api/kube/quantity.h"
#include "api/pod/pod.h"
#include "base/json/tree.h"
#include "scoring/model/mig.h"

/* Spelt as GPU Feature Discovery spells a model. */
static void copy_attribute(const json_t *device, const char *name, char *out, size_t size)
{
    const char *text = tree_text(device, "attributes", name, "string");
    for (size_t i = 0; i < size - 1 && text[i]; i++)
        out[i] = text[i] > ' ' && text[i] <= '~' ? text[i] : '-';
}

static void read_device(const json_t *listed, struct dra_device *out)
{
    const json_t *device = tree_get(listed, "basic") ?: listed; /* as in v1beta1 */
    out->key = key_of(tree_text(listed, "name"));
    copy_attribute(device, "uuid", out->uuid, UUID_SIZE);
    copy_attribute(device, "productName", out->model, MODEL_SIZE);
    copy_attribute(device, "profile", out->profile, PROFILE_SIZE);
    copy_attribute(device, *out->profile ? "parentUUID" : "uuid", out->card_uuid, UUID_SIZE);
    int64_t bytes = 0;
    const json_t *memory = tree_get(device, "capacity", "memory", "value");
    if (memory && quantity_read(memory, QUANTITY_ROUNDED_UP, &bytes, &(struct error){0}) == 0)
        out->memory_mib = MIN(bytes / MIB, MAX_DEVICE_MIB);
    struct mig_name name;
    out->compute = FULL_COMPUTE;
    if (mig_name_parse(out->profile, &name))
        out->compute = FULL_COMPUTE * name.compute_slices / mig_profile_of(out->model, &name).card_slices;
}

/* The driver names each node's pool after the node. */
const char *dra_slice_decode(const json_t *slice, struct dra_facts *facts)
{
    const json_t *spec = tree_get(slice, "spec");
    if (!tree_is(spec, "driver", DRA_DRIVER))
        return "";
    tree_each_item (device, tree_get(spec, "devices"))
        read_device(device, APPEND(facts->devices, facts->device_count));
    return *tree_text(spec, "nodeName") ? tree_text(spec, "nodeName") : tree_text(spec, "pool", "name");
}

static const char *selected_node(const json_t *allocation)
{
    const json_t *term = json_array_get(tree_get(allocation, "nodeSelector", "nodeSelectorTerms"), 0);
    const json_t *field = tree_find(tree_get(term, "matchFields"), "key", "metadata.name");
    return tree_string_or_empty(json_array_get(tree_get(field, "values"), 0));
}

const char *dra_claim_decode(const json_t *claim, struct dra_facts *facts)
{
    const json_t *allocation = tree_get(claim, "status", "allocation");
    const char *node = "", *namespace = tree_text(claim, "metadata", "namespace");
    tree_each_item (result, tree_get(allocation, "devices", "results")) {
        /* A claim with admin access, as for monitoring, keeps nobody off its devices. */
        if (!tree_is(result, "driver", DRA_DRIVER) || json_is_true(tree_get(result, "adminAccess")))
            continue;
        node = *selected_node(allocation) ? selected_node(allocation) : tree_text(result, "pool");
        uint64_t device_key = key_of(tree_text(result, "device"));
        *APPEND(facts->uses, facts->use_count) = (struct dra_use){device_key, 0};
        tree_each_item (user, tree_get(claim, "status", "reservedFor"))
            if (tree_is(user, "resource", "pods"))
                *APPEND(facts->uses, facts->use_count) = (struct dra_use){
                    device_key, pod_name_key(*namespace ? namespace : "default", tree_text(user, "name"))};
    }
    return node;
}
