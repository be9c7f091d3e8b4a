/* agent/health.h: listens for Xid errors. */
#pragma once
#include "agent/survey.h"

/* It remembers the cards itself, since one that has failed may be missing from later surveys. */
struct health_watch {
    struct nv_events *events; /* NULL if no card can be listened to */
    json_t *gpus;
    struct nv_device *cards[MAX_CARDS];
};

/* Starts to listen to the surveyed cards, and warns of those that do not allow it. */
void health_listen(const struct nvml *nvml, const struct survey *survey, struct health_watch *health);
void health_stop(const struct nvml *nvml, struct health_watch *health); /* accepts a zeroed one */

/* Adds what has happened to `faults`, as agent/faults.h has them, without waiting. */
void health_collect(const struct nvml *nvml, const struct health_watch *health, json_t *faults);
