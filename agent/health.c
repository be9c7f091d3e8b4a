#include "agent/health.h"

#include "agent/faults.h"
#include "base/json/tree.h"
#include "base/log.h"

enum {
    MAX_EVENTS_AT_ONCE = 256 /* so that a storm of them cannot stall the agent */
};

void health_listen(const struct nvml *nvml, const struct survey *survey, struct health_watch *health)
{
    *health = (struct health_watch){.gpus = json_incref(survey->gpus)};
    memcpy(health->cards, survey->cards, sizeof health->cards);
    struct nv_events *events = NULL;
    unsigned created =
        nvml->events_wait && nvml->events_free ? nvml_try(nvml, events_create, &events) : NV_FUNCTION_NOT_FOUND;
    for (size_t i = 0; i < json_array_size(survey->gpus); i++) {
        if (!survey->cards[i])
            continue;
        unsigned code = created == NV_OK ? nvml_try(nvml, events_add, survey->cards[i], NV_XID_EVENT, events) : created;
        if (code == NV_OK)
            health->events = events;
        else
            log_warn("a card's Xid errors will go unseen", "uuid", tree_text(json_array_get(survey->gpus, i), "uuid"),
                     "error", nvml->error_text(code));
    }
    if (created == NV_OK && !health->events)
        nvml->events_free(events);
}

void health_stop(const struct nvml *nvml, struct health_watch *health)
{
    if (health->events)
        nvml->events_free(health->events);
    json_decref(health->gpus);
    *health = (struct health_watch){0};
}

/* Blames every card if it cannot be told which. */
static void blame(const struct health_watch *health, const struct nv_device *card, const char *reason, json_t *faults)
{
    size_t count = json_array_size(health->gpus);
    bool known = false;
    for (size_t i = 0; i < count; i++)
        known |= card && health->cards[i] == card;
    for (size_t i = 0; i < count; i++)
        if (!known || health->cards[i] == card)
            faults_add(faults, tree_text(json_array_get(health->gpus, i), "uuid"), reason);
}

void health_collect(const struct nvml *nvml, const struct health_watch *health, json_t *faults)
{
    for (int i = 0; i < MAX_EVENTS_AT_ONCE; i++) {
        struct nv_event event;
        struct error why;
        unsigned code = nvml->events_wait(health->events, &event, 0);
        if (code == NV_TIMEOUT || nvml_lacks(code) || nvml_lost_driver(code))
            return;
        if (nvml_check(nvml, code, "wait for Xid errors", &why) < 0) {
            if (!xid_is_ignored(EVERY_XID))
                blame(health, NULL, why.text, faults);
            return;
        }
        if (event.type == NV_XID_EVENT && !xid_is_ignored(event.xid)) {
            error_format(&why, "Xid %llu", event.xid);
            blame(health, event.card, why.text, faults);
        }
    }
}
