#include "api/pod/holder.h"

#include <inttypes.h>

#include "api/pod/keys.h"
#include "base/json/tree.h"
#include "scoring/model/loans.h"

#define NAME_PREFIX "gpupack-holder-"
#define NO_SCHEDULER "gpupack-holders"

enum {
    NOBODY = 65534
};

/* A ResourceQuota wants every amount written. No CPU is taken from the node, and a limit of 0 is none. */
static json_t *resources_of(bool sized)
{
    if (!sized)
        return json_pack("{s:{s:s}}", "limits", WHOLE_GPU_RESOURCE, "1");
    return json_pack("{s:{s:s, s:o}, s:{s:s, s:o, s:s}}", "requests", "cpu", "0", "memory",
                     json_sprintf("%dMi", HOLDER_MEMORY_MIB), "limits", "cpu", "0", "memory",
                     json_sprintf("%dMi", 2 * HOLDER_MEMORY_MIB), WHOLE_GPU_RESOURCE, "1");
}

json_t *holder_encode(const struct holder_settings *settings, const char *node, const char *node_uid, uint64_t serial,
                      bool sized)
{
    /* With a controller it does not make kubectl drain ask for --force, and it goes when its node does. */
    json_t *owners = json_pack("[{s:s, s:s, s:s, s:s, s:b}]", "apiVersion", "v1", "kind", "Node", "name", node, "uid",
                               node_uid, "controller", true);
    json_t *metadata = json_pack("{s:o, s:{s:s}, s:o}", "name", json_sprintf(NAME_PREFIX "%016" PRIx64, serial),
                                 "labels", LABEL_HOLDER, "true", "ownerReferences", owners);
    json_t *container = json_pack("{s:s, s:s, s:o, s:{s:b, s:b, s:{s:[s]}}}", "name", "hold", "image", settings->image,
                                  "resources", resources_of(sized), "securityContext", "allowPrivilegeEscalation",
                                  false, "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL");
    json_t *spec = json_pack("{s:s, s:s*, s:[o], s:[{s:s}], s:b, s:b, s:i, s:{s:b, s:i, s:{s:s}}}", "schedulerName",
                             NO_SCHEDULER, "priorityClassName", settings->priority_class, "containers", container,
                             "tolerations", "operator", "Exists", "automountServiceAccountToken", false,
                             "enableServiceLinks", false, "terminationGracePeriodSeconds", 1, "securityContext",
                             "runAsNonRoot", true, "runAsUser", NOBODY, "seccompProfile", "type", "RuntimeDefault");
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
