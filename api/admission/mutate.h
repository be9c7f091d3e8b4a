/* api/admission/mutate.h: what the webhook does to a new pod. */
#pragma once
#include <jansson.h>

#include "base/error.h"

struct admission_settings {
    const char *scheduler_name;
    const char *runtime_class; /* "" for none */
    const char *tolerations;   /* taint keys, split by commas */
    const char *own_namespace; /* where gpupack makes its holder pods */
    bool cdi_annotations;
};

/* Edits the pod in place; a second call changes nothing more. A refusal gives the fix, and may leave it half edited. */
int admission_mutate(json_t *pod, const char *namespace, const struct admission_settings *settings, struct error *err);
