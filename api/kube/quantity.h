/* api/kube/quantity.h: Kubernetes resource quantities, such as 500m, 8Gi and 1e3. */
#pragma once
#include <jansson.h>

#include "base/error.h"

enum quantity_unit {
    QUANTITY_WHOLE,      /* a count: a fraction is an error */
    QUANTITY_ROUNDED_UP, /* bytes */
    QUANTITY_MILLI,      /* thousandths, rounded up */
};

/* Reads a JSON string or number exactly. Negative values and those above INT64_MAX are errors, which quote the value
 * and leave *out alone; the caller adds the field's name. */
int quantity_read(const json_t *value, enum quantity_unit unit, int64_t *out, struct error *err);
