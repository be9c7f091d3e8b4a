/* Tells each pod that uses more GPU memory than it booked, once. */
#include "ledger/overuse.h"

#include "base/clock.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/events.h"

enum step overuse_step(struct service *service)
{
    struct overuse found;
    if (!LOCKED(service, overuse_take(service->ledger, clock_ms(), &found)))
        return STEP_IDLE;
    if (!*found.pod.name)
        return STEP_DONE;
    struct error message;
    error_format(&message, "Uses %d MiB of %s but booked %d MiB, so other pods on that card may run out of memory",
                 found.used_mib, found.card, found.booked_mib);
    log_warn("pod uses more than it booked", "namespace", found.pod.namespace, "pod", found.pod.name);
    pod_event(service, &found.pod, "Warning", "GPUMemoryOveruse", message.text);
    return STEP_DONE;
}
