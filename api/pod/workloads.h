/* api/pod/workloads.h: the pods that a file of manifests would make. */
#pragma once
#include <jansson.h>

#include "base/error.h"

enum {
    MAX_WORKLOAD_PODS = 100000 /* in one file */
};

/* {workloads: [{kind, namespace, name, replicas, pod}], skipped: [kind]}, which the caller owns; or NULL.
 * The array of Nodes tells a renamed nvidia.com resource from a mistyped one. */
json_t *workloads_read(const char *path, const json_t *nodes, struct error *err);

const char *object_namespace(const json_t *object);
/* A copy with no status, and with the toleration that the webhook gives GPU pods by default. */
json_t *pod_as_admitted(const json_t *pod);
