/* api/admission/admission.h: the API server's AdmissionReview, and our answer. */
#pragma once
#include "api/admission/mutate.h"
#include "base/buffer.h"
#include "base/json/scan.h"

/* A refused pod is an answer like any other. Fails, adding nothing, only if the body is no AdmissionReview. */
int admission_answer(struct span body, const struct admission_settings *settings, struct admission_context context,
                     struct buffer *out, struct error *err);
