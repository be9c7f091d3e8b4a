/* Tells a node, and the pods on one of its cards, that the card has failed. */
#include "ledger/faults.h"

#include <stdlib.h>

#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/events.h"

enum step fault_step(struct service *service)
{
    struct fault_notice notice;
    if (!LOCKED(service, faults_take(service->ledger, &notice)))
        return STEP_IDLE;
    const char *reason = *notice.card.reason ? notice.card.reason : "no reason is given";
    log_warn("card is unhealthy", "node", notice.node, "uuid", notice.card.uuid, "reason", reason);
    struct error message;
    error_format(&message, "Card %d (%s) is unhealthy: %s. It takes no new pods", notice.card.index, notice.card.uuid,
                 reason);
    node_event(service, notice.node, "Warning", "GPUUnhealthy", message.text);
    error_format(&message,
                 "Its GPU, %s, is unhealthy: %s. The pod is left running; delete it to have it placed elsewhere",
                 notice.card.uuid, reason);
    for (size_t i = 0; i < notice.pod_count; i++)
        pod_event(service, &notice.pods[i], "Warning", "GPUUnhealthy", message.text);
    free(notice.pods);
    return STEP_DONE;
}
