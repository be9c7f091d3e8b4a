/* extender/leader/leader.h: which replica may bind. None of these takes the service's lock or may be called without a
 * leadership, and only leader_await() and lead() ever wait. */
#pragma once
#include "extender/service.h"

struct leader_settings {
    const char *lease;           /* NAMESPACE/NAME */
    const char *scheduler_lease; /* lead only while the kube-scheduler on this host holds it; or NULL */
    const char *host;            /* as kube-scheduler would name it; NULL for the real host name */
};

/* Checks the settings, and makes no call. A service with no API server always leads. */
struct leadership *leadership_create(const struct leader_settings *settings, struct error *err);
void leadership_destroy(struct leadership *leadership); /* accepts NULL */

/* The term in which this replica may write now, or 0: it holds the lease, has fenced off every earlier leader, and has
 * read the cluster since. */
uint64_t leader_term(const struct service *service);
/* For /readyz: it leads, or it has read the cluster and stands by for another replica or for its scheduler. */
bool leader_settled(const struct service *service);
/* Waits a short while for leader_term(), so that a handover delays the scheduler rather than failing its pods. */
bool leader_await(struct service *service);
/* Makes those who wait look again at service->stopping and service_ready(). */
void leader_wake(struct service *service);
/* The thread. service->address must be set. */
void *lead(void *service);
