/* extender/events.h: records Kubernetes Events. A failure is only logged. Never call these with the lock held. */
#pragma once
#include "extender/service.h"

void pod_event(struct service *service, const struct pod_ref *ref, const char *type, const char *reason,
               const char *message);
void node_event(struct service *service, const char *node, const char *type, const char *reason, const char *message);
