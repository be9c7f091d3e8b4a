#include "agent/health.h"

#include "base/json/tree.h"
#include "base/log.h"

enum {
    MAX_EVENTS_AT_ONCE = 256 /* so that a storm of them cannot stall the agent */
};

int health_listen(const struct nvml *nvml, const struct survey *survey, struct health_watch *health, struct error *err)
{
    struct nv_events *events;
    if (nvml_check(nvml, nvml->events_create(&events), "listen for Xid errors", err) < 0)
        return -1;
    *health = (struct health_watch){.events = events, .gpus = json_incref(survey->gpus)};
    memcpy(health->cards, survey->cards, sizeof health->cards);
    for (size_t i = 0; i < json_array_size(survey->gpus); i++) {
        unsigned code = survey->cards[i] ? nvml->events_add(survey->cards[i], NV_XID_EVENT, events) : NV_OK;
        if (code != NV_OK)
            log_warn("a card's Xid errors will go unseen", "uuid", tree_text(json_array_get(survey->gpus, i), "uuid"),
                     "error", nvml->error_text(code));
    }
    return 0;
}

void health_stop(const struct nvml *nvml, struct health_watch *health)
{
    if (health->events)
        nvml->events_free(health->events);
    json_decref(health->gpus);
    *health = (struct health_watch){0};
}

static bool is_the_applications_fault(unsigned long long xid)
{
    return xid == 13 || xid == 31 || xid == 43 || xid == 45 || xid == 68 || xid == 109;
}

/* Blames every card if it cannot be told which. A card keeps its first reason. */
static void blame(const struct health_watch *health, const struct nv_device *card, const char *reason, json_t *faults)
{
    size_t count = json_array_size(health->gpus);
    bool known = false;
    for (size_t i = 0; i < count; i++)
        known |= card && health->cards[i] == card;
    for (size_t i = 0; i < count; i++) {
        const char *uuid = tree_text(json_array_get(health->gpus, i), "uuid");
        if ((known && health->cards[i] != card) || tree_get(faults, uuid))
            continue;
        json_object_set_new(faults, uuid, json_string(reason));
        log_warn("card failed", "uuid", uuid, "reason", reason);
    }
}

void health_collect(const struct nvml *nvml, const struct health_watch *health, json_t *faults)
{
    for (int i = 0; i < MAX_EVENTS_AT_ONCE; i++) {
        struct nv_event event;
        struct error why;
        unsigned code = nvml->events_wait(health->events, &event, 0);
        if (code == NV_TIMEOUT)
            return;
        if (nvml_check(nvml, code, "wait for Xid errors", &why) < 0) {
            blame(health, NULL, why.text, faults);
            return;
        }
        if (event.type == NV_XID_EVENT && !is_the_applications_fault(event.xid)) {
            error_format(&why, "Xid %llu", event.xid);
            blame(health, event.card, why.text, faults);
        }
    }
}
