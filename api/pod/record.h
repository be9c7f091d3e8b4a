/* api/pod/record.h: the annotations that say which devices a pod was given. */
#pragma once
#include "api/pod/pod.h"
#include "scoring/fit.h"

/* The annotations for the pod's Binding, which the caller owns. */
json_t *record_encode(const struct demand *demand, const struct node *node, const struct placement *placement,
                      const char *device_prefix);

/* Adds the claims of a bound pod's record to the booking. A record that gives less than the demand is an error. */
int record_decode(const json_t *pod, const struct demand *demand, struct booking *booking, struct error *err);
