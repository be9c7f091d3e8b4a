#include "report/reasons.h"

#include <stdio.h>

static const char *const texts[REFUSAL_COUNT] = {
    [REFUSAL_NONE] = "fits",
    [REFUSAL_GPU_FULL] = "no GPU has enough room free (wait or ask for less)",
    [REFUSAL_EXTRA_FULL] = "too little of an nvidia.com resource is free (wait or ask for less)",
    [REFUSAL_DRAINING] = "room is kept for this pod (wait for other pods to leave)",
    [REFUSAL_HOST_FULL] = "too little CPU or memory is free (wait or ask for less)",
    [REFUSAL_NOT_OFFERED] = "no device plugin offers that much of the nvidia.com resource (check its name and count)",
    [REFUSAL_NOT_MANAGED] =
        "gpupack cannot share its GPUs (run the agent on unshared GPUs, or label it gpupack.io/managed=true)",
    [REFUSAL_NO_FRACTIONS] = "a fraction would get no GPU from the node's container runtime (see gpupack's /state)",
    [REFUSAL_FOREIGN_PLUGIN] = "another device plugin serves its GPUs (see gpupack's /state)",
    [REFUSAL_DRA] = "its GPUs are served through DRA, which only the default scheduler may allocate",
    [REFUSAL_TOO_SMALL] = "no GPU or slice is that large (ask for less or raise gpupack.io/gpus)",
    [REFUSAL_HOST_TOO_SMALL] = "the node has too little CPU or memory (ask for less)",
    [REFUSAL_MODEL] = "GPU model is unknown or not in gpupack.io/models",
    [REFUSAL_ISOLATION] = "no device meets gpupack.io/isolation (lower it or ask for a whole card)",
    [REFUSAL_MIN_MEMORY] = "usable GPU memory is unknown or under gpupack.io/min-memory",
    [REFUSAL_ONE_REPLICA] = "GPUs are shared here (ask for 1 replica a container)",
    [REFUSAL_UNKNOWN_NODE] = "gpupack does not know the node",
    [REFUSAL_CORDONED] = "node is cordoned",
    [REFUSAL_UNHEALTHY] = "a GPU that the pod could get is unhealthy (see gpupack's /state)",
    [REFUSAL_MIG_CHANGING] = "MIG layout is changing (wait for it to finish)",
    [REFUSAL_DRIVER_CHANGING] = "GPU driver is being upgraded (wait for it to finish)",
    [REFUSAL_PLUGIN_CONFLICT] = "both gpupack and the device plugin have a claim on the GPUs (see gpupack's /state)",
    [REFUSAL_BAD_INVENTORY] = "GPU inventory is missing or cannot be read (see gpupack's /state)",
    [REFUSAL_UNREADABLE_POD] = "another pod's GPU record cannot be read (see gpupack's /state)",
};

struct reason reason_text(struct verdict verdict)
{
    struct reason reason;
    if (verdict.refusal == REFUSAL_TOO_FEW_FREE_CARDS)
        snprintf(reason.text, sizeof reason.text,
                 "needs %d cards and only %d with room (wait or lower gpupack.io/gpus)", verdict.cards_needed,
                 verdict.cards_found);
    else if (verdict.refusal == REFUSAL_TOO_FEW_CARDS)
        snprintf(reason.text, sizeof reason.text, "needs %d cards and only %d suitable (lower gpupack.io/gpus)",
                 verdict.cards_needed, verdict.cards_found);
    else
        snprintf(reason.text, sizeof reason.text, "%s", texts[verdict.refusal]);
    return reason;
}
