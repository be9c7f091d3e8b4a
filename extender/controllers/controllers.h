/* extender/controllers/controllers.h: the work that no request asks for.
 * A controller is a step function. It takes one task from the ledger under the lock, makes that task's API calls
 * without the lock, and reports back. The runner calls it over and over, and so does the simulation. */
#pragma once
#include "extender/service.h"

enum step {
    STEP_IDLE,  /* there was no task */
    STEP_DONE,  /* there may be more */
    STEP_FAULT, /* the API server needs a rest */
};

typedef enum step step_function(struct service *service);
step_function expire_step, settle_step, wake_step, nominate_step, overuse_step, backstop_step, preempt_step,
    reservation_step, borrow_step, fault_step, unwired_step;
step_function fence_step, trust_step, routing_step, delivery_step;

struct controller {
    step_function *step;
    int most_at_once;
    enum {
        RUNS_ALWAYS,
        RUNS_AS_LEADER,    /* of a cluster, since it writes there */
        RUNS_WITH_LIMITER, /* the same, if it has the limiter to deliver */
        RUNS_ON_CLUSTER,   /* whether or not this replica leads */
        RUNS_WITH_WEBHOOK, /* likewise */
    } runs;
};

extern const struct controller controllers[];
extern const size_t controller_count;

/* Whether this service will ever have work for the controller. Only then may its steps be taken. */
bool controller_is_needed(const struct controller *controller, const struct service *service);

/* Takes one step, if the controller may run now. */
enum step controller_step(const struct controller *controller, struct service *service);
