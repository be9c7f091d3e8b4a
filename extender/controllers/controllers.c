#include "extender/controllers/controllers.h"

#include "extender/leader/leader.h"

const struct controller controllers[] = {
    {.step = expire_step, .most_at_once = 1, .runs = RUNS_ALWAYS},
    {.step = fence_step, .most_at_once = 8, .runs = RUNS_ON_CLUSTER},
    {.step = trust_step, .most_at_once = 1, .runs = RUNS_WITH_WEBHOOK},
    {.step = routing_step, .most_at_once = 1, .runs = RUNS_WITH_WEBHOOK},
    {.step = settle_step, .most_at_once = 2, .runs = RUNS_AS_LEADER},
    {.step = wake_step, .most_at_once = 2, .runs = RUNS_AS_LEADER},
    {.step = nominate_step, .most_at_once = 4, .runs = RUNS_AS_LEADER},
    {.step = preempt_step, .most_at_once = 1, .runs = RUNS_AS_LEADER},
    {.step = reservation_step, .most_at_once = 2, .runs = RUNS_AS_LEADER},
    {.step = borrow_step, .most_at_once = 6, .runs = RUNS_AS_LEADER},
    {.step = overuse_step, .most_at_once = 1, .runs = RUNS_AS_LEADER},
    {.step = backstop_step, .most_at_once = 2, .runs = RUNS_AS_LEADER},
    {.step = fault_step, .most_at_once = 1, .runs = RUNS_AS_LEADER},
    {.step = unwired_step, .most_at_once = 1, .runs = RUNS_AS_LEADER},
    {.step = delivery_step, .most_at_once = 4, .runs = RUNS_WITH_LIMITER},
};
const size_t controller_count = ARRAY_LEN(controllers);

bool controller_is_needed(const struct controller *controller, const struct service *service)
{
    if (controller->runs == RUNS_WITH_WEBHOOK)
        return service->webhook;
    if (controller->runs == RUNS_WITH_LIMITER)
        return service->delivery;
    return controller->runs == RUNS_ALWAYS || service->kube;
}

enum step controller_step(const struct controller *controller, struct service *service)
{
    bool must_lead = controller->runs == RUNS_AS_LEADER || controller->runs == RUNS_WITH_LIMITER;
    return !must_lead || leader_term(service) ? controller->step(service) : STEP_IDLE;
}
