/* api/node/report.h: the agent's report of which pod the kubelet gave which device.
 * {"version": 1, "pods": [{"namespace": …, "name": …, "devices": [UUID, one for each seat]}],
 *  "usage": {pod UID: {UUID: MiB in use}}, "measured": the last request heeded}, where the last two are optional. */
#pragma once
#include <jansson.h>

#include "api/pod/keys.h"
#include "scoring/model/inventory.h"

#define REPORT_ANNOTATION INTERNAL_PREFIX "report"
/* A new value asks the agent to measure at once. */
#define MEASURE_ANNOTATION INTERNAL_PREFIX "measure"

enum {
    REPORT_VERSION = 1
};

/* Adds to an inventory that has its units. A report that cannot be read gets a warning, and counts as none. */
void report_read(const json_t *annotation, struct inventory *inventory);
