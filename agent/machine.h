/* agent/machine.h: what the agent knows of the cards over time. */
#pragma once
#include "agent/driver.h"
#include "agent/health.h"

/* Start from a zeroed one, with `proc` set. */
struct machine {
    const char *proc;
    struct driver driver;
    bool saw_upgrade, saw_mig_change;
    struct survey survey;
    struct health_watch health;
    json_t *boot_id;
    json_t *earlier_gpus;   /* what an earlier agent published since the last boot, or NULL */
    json_t *faults;         /* as agent/faults.h has them */
    json_t *driver_version; /* under which the faults arose, or NULL */
    json_t *clearance;      /* the last value of CLEAR_FAULTS_ANNOTATION that was heeded, or NULL */
    json_t *usage;
    json_t *measured; /* the last value of MEASURE_ANNOTATION that was heeded, or NULL */
    int64_t next_survey_ms, next_usage_ms;
};

/* Catches up with the Node and the driver. Call it often; it does the costly parts seldom. */
enum next_step machine_poll(struct machine *machine, const json_t *node, struct error *why);
/* The cards as they are, in an inventory document that the caller owns, or NULL. For use without machine_poll(). */
json_t *machine_read_once(struct machine *machine, struct error *err);
/* The inventory annotation's document, which the caller owns, or NULL if the Node's should be left as it is. */
json_t *machine_inventory(const struct machine *machine, const json_t *node);
void machine_free(struct machine *machine);
