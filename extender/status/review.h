/* extender/status/review.h: asks Kubernetes whether a bearer token may see pods. Safe from any thread. It makes one API
 * call at a time, and few a second, so that strangers cannot take the calls that binds need. */
#pragma once
#include "api/kube/client.h"

enum clearance {
    CLEARANCE_ALLOWED,     /* may list pods in every namespace */
    CLEARANCE_NOT_ALLOWED, /* a real user who may not */
    CLEARANCE_BAD_TOKEN,
    CLEARANCE_BUSY,
    CLEARANCE_FAILED, /* the cause is logged */
};

struct reviewer;
struct reviewer *reviewer_create(struct kube_client *kube);
void reviewer_destroy(struct reviewer *reviewer); /* accepts NULL */
enum clearance review_token(struct reviewer *reviewer, const char *token);
