/* agent/card.h: reads one card and its slices, for a survey. */
#pragma once
#include "agent/survey.h"

/* Set the first four fields, and zero the rest. */
struct card_reading {
    const struct nvml *nvml;
    const char *proc;
    struct survey *survey;
    unsigned index;
    struct nv_device *handle;
    unsigned minor;
    char uuid[NV_TEXT_SIZE], model[NV_TEXT_SIZE];
    struct nv_memory memory;
    unsigned long long sliced_mib; /* the memory of its slices together */
    bool mig;
    bool restricted; /* MIG is on, and the driver shows only the slices that the container was given */
    bool integrated; /* it shares the host's memory */
    unsigned code;   /* of the last call */
    struct error err;
};

/* The card's entry for the inventory, which the caller owns, or NULL with `code` and `err` set. Adds the card's units
 * and their names to the survey. */
json_t *card_read(struct card_reading *card);
