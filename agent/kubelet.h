/* agent/kubelet.h: which pod holds which device, from the kubelet's pod-resources API. */
#pragma once
#include <jansson.h>

#include "base/error.h"

/* An object of "namespace/name": that pod's entry in the report, which the caller owns, or NULL. `uuids` turns the
 * plugin's device names into UUIDs. libcurl must have been initialised. */
json_t *kubelet_list_pods(const char *socket_path, const json_t *uuids, struct error *err);

/* Adds an entry of the report to such an object. */
void kubelet_pods_add(json_t *pods, json_t *entry);
/* An object's values in the order of their keys, since the kubelet's order varies. The caller owns the array. */
json_t *sorted_values(json_t *object);
