/* api/pod/record.h: the annotations that say which devices a pod was given. */
#pragma once
#include <jansson.h>

#include "api/pod/pod.h"
#include "scoring/fit/fit.h"

/* The annotations for the pod's Binding, which the caller owns. */
json_t *record_encode(const struct needs *needs, const struct node *node, const struct placement *placement,
                      const char *device_prefix);

/* Adds to those what a pod that mounts the limiter also reads. */
void record_add_limiter(json_t *annotations, const struct needs *needs, const char *uid, json_t *architecture);

/* An annotation's name has at most 63 characters, and "container." takes 10. */
enum {
    MAX_CDI_CONTAINER_NAME = 53
};

/* Repeats each container's devices in the annotation that NVIDIA's NRI plugin reads. */
void record_add_cdi(json_t *annotations);
/* Removes all that those three write, but for internal ones. A CDI annotation that says something else is the user's,
 * and stays. */
void record_strip(json_t *annotations);

/* Adds the devices of a bound pod's record to the booking. A record that gives less than it needs is an error. */
int record_decode(const json_t *pod, const struct needs *needs, struct booking *booking, struct error *err);
