/* agent/driver.h: the agent's hold on the driver. A container gets the library and the devices once, as it starts, so
 * some failures pass with time, and others only with a new container. */
#pragma once
#include "agent/nvml.h"

/* What the agent should do next. The last two come with a reason. */
enum next_step {
    STEP_GO_ON,
    STEP_RESTART, /* exit with 0: something has changed, so a new container would see more */
    STEP_FAIL,
};

/* Start from a zeroed one. */
struct driver {
    struct nvml nvml;
    bool attached;              /* NVML is initialised */
    bool has_worked;            /* the owner sets this once it has read the cards */
    char version[NV_TEXT_SIZE]; /* empty if unknown */
    uint64_t first_module;      /* stands for the kernel module when the agent started; 0 if there was none */
    struct error awaited;       /* the cause of waiting that was logged last */
};

/* Call once, as the agent starts. */
void driver_note_module(struct driver *driver, const char *proc);
/* Loads and initialises NVML, if that is not yet done. Gives NV_OK, or a code for driver_judge_failure(). */
unsigned driver_attach(struct driver *driver, struct error *err);
/* Shuts NVML down and unloads it. */
void driver_detach(struct driver *driver);
/* Decides what a failure of the driver as a whole calls for. If that is to wait, it logs each new cause. */
enum next_step driver_judge_failure(struct driver *driver, const char *proc, unsigned code, const struct error *cause);
