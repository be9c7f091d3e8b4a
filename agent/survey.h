/* agent/survey.h: one reading of the machine's cards. NVML must stay initialised while its handles are used. */
#pragma once
#include <jansson.h>

#include "agent/nvml.h"
#include "scoring/model/inventory.h"

/* A card with MIG off, or a slice. */
struct surveyed_unit {
    struct nv_device *handle;
    char uuid[NV_TEXT_SIZE];
};

struct survey {
    json_t *gpus;                       /* as the inventory annotation lists them */
    struct nv_device *cards[MAX_CARDS]; /* by position in gpus; NULL for one that cannot be read */
    json_t *unread;                     /* the cards that cannot be described, each with a reason */
    json_t *restricted;  /* UUID of each MIG card that is not shown in full: the UUIDs of the slices that are */
    unsigned card_count; /* the driver's */
    json_t *uuids;       /* each name that a device plugin may use for a unit: its UUID */
    struct surveyed_unit *units;
    size_t unit_count;
};

/* Replaces *out, which starts zeroed, and gives NV_OK. A card that has stopped answering is taken from `known_gpus`,
 * which may be NULL, and marked unhealthy. It gives another code, leaving *out alone, only if the driver as a whole
 * does not answer, or has no cards or too many. */
unsigned survey_take(const struct nvml *nvml, const char *proc, const json_t *known_gpus, struct survey *out,
                     struct error *err);
void survey_free(struct survey *survey);

/* Marks an entry of `gpus`. */
void gpu_set_unhealthy(json_t *gpu, const char *reason);
/* The inventory annotation's document, which the caller owns. It shares the arrays; `unread` may be NULL. */
json_t *inventory_document(json_t *gpus, json_t *unread);

/* topology.c: adds what the driver knows of each card's NUMA node and links. */
void survey_add_topology(const struct nvml *nvml, struct survey *survey);
