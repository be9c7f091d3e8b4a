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
    bool limiter, driver_limit; /* what holds fractions to their memory */
};

/* The last two are for a GPU pod that did not ask for gpupack, which is never refused. */
enum admission_mode {
    MUTATE_OR_REFUSE,
    ROUTE_OR_LEAVE, /* it is changed only if that sends it to gpupack */
    LEAVE_ALONE,
};

struct admission_context {
    enum admission_mode mode;
    bool dra_serves_plain_pods;
    /* Needed for evictions, which are judged before the API server looks whether the pod still exists. */
    bool (*holder_has_ended)(void *caller, const char *name);
    void *caller;
};

/* Whether only the default scheduler may place the pod. If so, and it names gpupack's, this changes that. */
bool admission_hand_back(json_t *pod, const struct admission_settings *settings, struct admission_context context);
/* Edits the pod in place; a second call changes nothing more. A refusal gives the fix, and may leave it half edited. */
int admission_mutate(json_t *pod, const char *namespace, const struct admission_settings *settings,
                     struct admission_context context, struct error *err);
