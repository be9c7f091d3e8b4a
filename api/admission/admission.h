/* api/admission/admission.h: the API server's AdmissionReview, and our answer. */
#pragma once
#include "api/admission/mutate.h"
#include "base/buffer.h"
#include "base/json/scan.h"

/* The last two are for a GPU pod that did not ask for gpupack, which is never refused. */
enum admission_mode {
    MUTATE_OR_REFUSE,
    ROUTE_OR_LEAVE, /* it is changed only if that sends it to gpupack */
    LEAVE_ALONE,
};

/* A refused pod is an answer like any other. Fails, adding nothing, only if the body is no AdmissionReview. */
int admission_answer(struct span body, const struct admission_settings *settings, enum admission_mode mode,
                     struct buffer *out, struct error *err);
