/* agent/machine.h: what the agent knows of the cards over time, and its hold on the driver. */
#pragma once
#include "agent/health.h"

/* Start from a zeroed one, with `nvml` loaded and `proc` set. */
struct machine {
    struct nvml nvml;
    const char *proc;
    bool attached; /* NVML is initialised */
    struct survey survey;
    struct health_watch health;
    json_t *boot_id;
    json_t *earlier_gpus; /* what an earlier agent published since the last boot, or NULL */
    json_t *faults;       /* card UUID: reason */
    json_t *clearance;    /* the last value of CLEAR_FAULTS_ANNOTATION that was heeded, or NULL */
    json_t *usage;
    int64_t next_survey_ms, next_usage_ms;
};

/* Catches up with the Node and the driver. Call it often; it does the costly parts seldom. */
int machine_poll(struct machine *machine, const json_t *node, struct error *err);
/* The inventory annotation's document, which the caller owns, or NULL before the first survey. */
json_t *machine_inventory(const struct machine *machine);
void machine_free(struct machine *machine);
