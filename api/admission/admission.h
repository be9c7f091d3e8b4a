/* api/admission/admission.h: the API server's AdmissionReview, and our answer. */
#pragma once
#include "api/admission/mutate.h"
#include "base/buffer.h"
#include "base/json/scan.h"

/* A refused pod is an answer like any other. Fails, adding nothing, only if the body is no AdmissionReview. */
int admission_answer(struct span body, const struct admission_settings *settings, struct buffer *out,
                     struct error *err);
/* The same for a GPU pod that did not ask for gpupack. It is never refused, and is changed only if it is routed. */
int admission_answer_plain(struct span body, const struct admission_settings *settings, bool may_route,
                           struct buffer *out, struct error *err);
