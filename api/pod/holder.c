#include "api/pod/holder.h"

#include <inttypes.h>

#include "api/pod/keys.h"
#include "scoring/model/inventory.h"

enum {
    NOBODY = 65534
};

json_t *holder_encode(const struct holder_settings *settings, const char *node, const char *node_uid, uint64_t serial)
{
    /* With a controller it does not make kubectl drain ask for --force, and it goes when its node does. */
    json_t *owners = json_pack("[{s:s, s:s, s:s, s:s, s:b}]", "apiVersion", "v1", "kind", "Node", "name", node, "uid",
                               node_uid, "controller", true);
    json_t *metadata = json_pack("{s:o, s:{s:s}, s:o}", "name", json_sprintf("gpupack-holder-%016" PRIx64, serial),
                                 "labels", LABEL_HOLDER, "true", "ownerReferences", owners);
    /* It asks for no CPU or memory, so that only the card can make the kubelet turn it away. */
    json_t *container =
        json_pack("{s:s, s:s, s:{s:{s:s}}, s:{s:b, s:b, s:{s:[s]}}}", "name", "hold", "image", settings->image,
                  "resources", "limits", WHOLE_GPU_RESOURCE, "1", "securityContext", "allowPrivilegeEscalation", false,
                  "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL");
    json_t *spec = json_pack("{s:s, s:s*, s:[o], s:[{s:s}], s:b, s:b, s:i, s:{s:b, s:i, s:{s:s}}}", "nodeName", node,
                             "priorityClassName", settings->priority_class, "containers", container, "tolerations",
                             "operator", "Exists", "automountServiceAccountToken", false, "enableServiceLinks", false,
                             "terminationGracePeriodSeconds", 1, "securityContext", "runAsNonRoot", true, "runAsUser",
                             NOBODY, "seccompProfile", "type", "RuntimeDefault");
    return json_pack("{s:s, s:s, s:o, s:o}", "apiVersion", "v1", "kind", "Pod", "metadata", metadata, "spec", spec);
}
