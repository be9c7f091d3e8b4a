/* extender/controllers/eviction.h: API calls that remove pods, and the Events that say why. None holds the lock. */
#pragma once
#include "extender/pod_calls.h"

struct pod_refs {
    struct pod_ref *each; /* the caller frees it */
    size_t count;
};

/* Needs the lock. */
struct pod_refs victim_refs(const struct victims *victims);

/* Whether all of these pods may be evicted together. Those that a budget protects are marked as spared. */
bool evictions_allowed(struct service *service, struct pod_refs pods, int64_t deadline_ms);

/* Succeeds too if the pod is already gone. */
int pod_evict(struct service *service, const struct pod_ref *ref, bool dry_run, int64_t deadline_ms, struct error *err);

/* A failure is only logged. */
void pod_event(struct service *service, const struct pod_ref *ref, const char *type, const char *reason,
               const char *message);
