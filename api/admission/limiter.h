/* api/admission/limiter.h: what a pod needs for its fractions to be held to their memory. Both edit in place. */
#pragma once
#include "api/admission/mutate.h"
#include "api/pod/pod.h"

/* Removes all that limiter_wire() wrote into the spec, of this pod or the one that it is a copy of. Gives the init
 * container that was removed, which the caller owns, or NULL. */
json_t *limiter_unwire(json_t *pod);
/* For a pod that has been through limiter_unwire(), which gave `earlier_check`. Fails if it uses our names. */
int limiter_wire(json_t *pod, const struct needs *needs, const struct admission_settings *settings,
                 const json_t *earlier_check, struct error *err);
