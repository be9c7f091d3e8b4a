/* api/node/node.h: a Kubernetes Node as an inventory. */
#pragma once
#include <jansson.h>

#include "base/error.h"
#include "scoring/model/inventory.h"

#define INVENTORY_ANNOTATION "gpupack.io/inventory"
#define CLEAR_FAULTS_ANNOTATION "gpupack.io/clear-faults"

enum {
    INVENTORY_VERSION = 1
};

/* Never fails: what cannot be read becomes a warning that names the field, and closes the devices that depend on it.
 * Every pool has at least one unit. The caller owns the result. */
struct inventory *node_decode(const json_t *node);

/* Whether node_decode() would accept this as the inventory annotation. */
int inventory_document_check(const json_t *document, struct error *err);

/* The label that shows such a change under way, or NULL. */
const char *mig_change_label(json_t *labels);
const char *driver_upgrade_label(json_t *labels);
