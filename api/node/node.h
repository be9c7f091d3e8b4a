/* api/node/node.h: a Kubernetes Node as an inventory. */
#pragma once
#include <jansson.h>

#include "scoring/inventory.h"

/* Never fails: what cannot be read becomes a warning that names the field, and closes the devices that depend on it.
 * Every pool has at least one unit. The caller owns the result. */
struct inventory *node_decode(const json_t *node);
