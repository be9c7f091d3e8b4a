/* report/explain.h: amounts and devices in plain words. The caller owns each tree. */
#pragma once
#include <jansson.h>

#include "api/pod/pod.h"
#include "scoring/fit/fit.h"

struct amount_text {
    char text[32];
};

/* 18Gi, 14.5Gi or 512Mi; rounded down. */
struct amount_text amount_of_mib(int64_t mib);

struct unit_name {
    char text[64];
};

/* "card 0", or "card 0 slice 1g.5gb", for a position in inventory.units. */
struct unit_name name_unit(const struct node *node, size_t position);

/* A JSON string, even of text that was cut in the middle of a character. */
json_t *explain_string(const char *text);
json_t *explain_text(const char *format, ...) PRINTF_LIKE(1);

/* One sentence for each device that the booking holds. pod_key is from pod_name_key(). */
json_t *explain_devices(const struct node *node, const struct booking *booking, uint64_t pod_key);
