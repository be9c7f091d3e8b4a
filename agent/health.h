/* agent/health.h: Xid errors, judged as NVIDIA's device plugin judges them. */
#pragma once
#include "agent/survey.h"

/* It remembers the cards itself, since one that has failed may be missing from later surveys. */
struct health_watch {
    struct nv_events *events;
    json_t *gpus;
    struct nv_device *cards[MAX_CARDS];
};

/* Starts to listen to the surveyed cards. */
int health_listen(const struct nvml *nvml, const struct survey *survey, struct health_watch *health, struct error *err);
void health_stop(const struct nvml *nvml, struct health_watch *health); /* accepts a zeroed one */

/* Adds what has happened to `faults`, an object of card UUID: reason, without waiting. */
void health_collect(const struct nvml *nvml, const struct health_watch *health, json_t *faults);
