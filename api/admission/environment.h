/* api/admission/environment.h: the variables by which a container gets its GPU, or none. Each edits in place. */
#pragma once
#include <jansson.h>

/* A fieldRef to the pod's annotation of that name and suffix, and a variable with its value. The caller owns them. */
json_t *environment_field(const char *annotation, const char *suffix);
json_t *environment_variable(const char *name, const char *annotation, const char *suffix);

/* It gets the devices that the pod's annotations will name. */
void environment_wire(json_t *container);
/* It sees no GPU. */
void environment_hide(json_t *container);
/* Removes what environment_wire() wrote into the pod that this one is a copy of. */
void environment_unwire(json_t *container);
/* Hides the GPUs from the ephemeral containers that are new, since the others cannot be changed. */
void environment_hide_from_debuggers(json_t *pod, const json_t *earlier);
