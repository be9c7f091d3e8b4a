#include "api/pod/holder.h"

#include <inttypes.h>
#include <string.h>

#include "api/kube/quantity.h"
#include "api/pod/keys.h"
#include "base/json/tree.h"
#include "scoring/model/loans.h"

#define NAME_PREFIX "gpupack-holder-"
#define NO_SCHEDULER "gpupack-holders"

enum {
    NOBODY = 65534
};

struct holder_settings holder_defaults(void)
{
    return (struct holder_settings){.namespace = "kube-system",
                                    .image = "registry.k8s.io/pause:3.10",
                                    .priority_class = "system-node-critical",
                                    .cpu_limit = "0",
                                    .memory_limit = "32Mi",
                                    .user = NOBODY};
}

/* Steps over the next item of a list split by commas, which may be NULL. Returns its length, or 0 at the end. */
static size_t next_item(const char **rest, const char **item)
{
    if (!*rest)
        return 0;
    *item = *rest + strspn(*rest, ",");
    size_t length = strcspn(*item, ",");
    *rest = *item + length;
    return length;
}

/* Returns NULL unless every item is KEY=VALUE. */
static json_t *labels_of(const char *list)
{
    json_auto_t *labels = json_object();
    const char *item;
    for (size_t length; (length = next_item(&list, &item));) {
        size_t key = strcspn(item, "=");
        if (key == 0 || key >= length ||
            json_object_setn_new(labels, item, key, json_stringn(item + key + 1, length - key - 1)) < 0)
            return NULL;
    }
    json_object_set_new(labels, LABEL_HOLDER, json_string("true"));
    return json_incref(labels);
}

static json_t *pull_secrets_of(const char *list)
{
    json_t *secrets = json_array();
    const char *item;
    for (size_t length; (length = next_item(&list, &item));)
        json_array_append_new(secrets, json_pack("{s:s%}", "name", item, length));
    return secrets;
}

int holder_settings_check(const struct holder_settings *settings, struct error *err)
{
    json_auto_t *cpu = json_string(settings->cpu_limit);
    json_auto_t *memory = json_string(settings->memory_limit);
    json_auto_t *labels = labels_of(settings->labels);
    int64_t millicores, bytes;
    if (quantity_read(cpu, QUANTITY_MILLI, &millicores, err) < 0)
        return error_wrap(err, "--holder-cpu-limit");
    if (quantity_read(memory, QUANTITY_ROUNDED_UP, &bytes, err) < 0)
        return error_wrap(err, "--holder-memory-limit");
    if (bytes < HOLDER_MEMORY_MIB * MIB)
        return error_set(err, "--holder-memory-limit must be at least the %dMi that a holder requests",
                         HOLDER_MEMORY_MIB);
    if (!labels)
        return error_set(err, "--holder-labels must be KEY=VALUE[,KEY=VALUE], not \"%s\"", settings->labels);
    return 0;
}

/* A ResourceQuota wants every amount written. No CPU is taken from the node, and a limit of 0 is none. */
static json_t *resources_of(const struct holder_settings *settings, bool sized)
{
    if (!sized)
        return json_pack("{s:{s:s}}", "limits", WHOLE_GPU_RESOURCE, "1");
    return json_pack("{s:{s:s, s:o}, s:{s:s, s:s, s:s}}", "requests", "cpu", "0", "memory",
                     json_sprintf("%dMi", HOLDER_MEMORY_MIB), "limits", "cpu", settings->cpu_limit, "memory",
                     settings->memory_limit, WHOLE_GPU_RESOURCE, "1");
}

json_t *holder_encode(const struct holder_settings *settings, const char *node, const char *node_uid, uint64_t serial,
                      bool sized)
{
    /* With a controller it does not make kubectl drain ask for --force, and it goes when its node does. */
    json_t *owners = json_pack("[{s:s, s:s, s:s, s:s, s:b}]", "apiVersion", "v1", "kind", "Node", "name", node, "uid",
                               node_uid, "controller", true);
    json_t *metadata = json_pack("{s:o, s:o, s:o}", "name", json_sprintf(NAME_PREFIX "%016" PRIx64, serial), "labels",
                                 labels_of(settings->labels), "ownerReferences", owners);
    json_t *container =
        json_pack("{s:s, s:s, s:o, s:{s:b, s:b, s:{s:[s]}}}", "name", "hold", "image", settings->image, "resources",
                  resources_of(settings, sized), "securityContext", "allowPrivilegeEscalation", false,
                  "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL");
    json_t *security =
        json_pack("{s:b, s:o*, s:{s:s}}", "runAsNonRoot", true, "runAsUser",
                  settings->user ? json_integer(settings->user) : NULL, "seccompProfile", "type", "RuntimeDefault");
    json_t *spec = json_pack("{s:s, s:s*, s:[o], s:o, s:[{s:s}], s:b, s:b, s:i, s:o}", "schedulerName", NO_SCHEDULER,
                             "priorityClassName", settings->priority_class, "containers", container, "imagePullSecrets",
                             pull_secrets_of(settings->pull_secrets), "tolerations", "operator", "Exists",
                             "automountServiceAccountToken", false, "enableServiceLinks", false,
                             "terminationGracePeriodSeconds", 1, "securityContext", security);
    return json_pack("{s:s, s:s, s:o, s:o}", "apiVersion", "v1", "kind", "Pod", "metadata", metadata, "spec", spec);
}

bool holder_has_name(const char *name)
{
    return after_prefix(name, NAME_PREFIX);
}

bool holder_recognise(const json_t *pod)
{
    const json_t *owner = json_array_get(tree_get(pod, "metadata", "ownerReferences"), 0);
    return tree_get(pod, "metadata", "labels", LABEL_HOLDER) && holder_has_name(tree_text(pod, "metadata", "name")) &&
           tree_is(owner, "kind", "Node");
}
