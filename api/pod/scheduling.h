/* api/pod/scheduling.h: what a pod tells of how kube-scheduler will treat it. */
#pragma once
#include "api/pod/pod.h"

/* The pod's request and annotations must have been read. */
void scheduling_read_needs(const json_t *pod, struct needs *needs);
/* For a pod that is not bound. */
void scheduling_read_status(const json_t *pod, struct pod *out);
