/* A model API server: versioned objects, and lists and watches that deliver when they are told to. */
#include <stdlib.h>

#include "tests/simulation/simulation.h"

size_t random_below(struct simulation *sim, size_t limit)
{
    return nrand48(sim->random) % MAX(limit, 1);
}

bool fault_strikes(struct simulation *sim, size_t one_in)
{
    return !sim->calm && random_below(sim, one_in) == 0;
}

json_t *random_member(struct simulation *sim, json_t *object)
{
    void *at = json_object_iter(object);
    for (size_t skip = random_below(sim, json_object_size(object)); skip; skip--)
        at = json_object_iter_next(object, at);
    return json_object_iter_value(at);
}

json_t *take_random(struct simulation *sim, json_t *array)
{
    size_t at = random_below(sim, json_array_size(array));
    json_t *member = json_incref(json_array_get(array, at));
    json_array_remove(array, at);
    return member;
}

static void feed_add(struct feed *feed, enum event event, json_t *object)
{
    if (feed && !feed->cut)
        json_array_append_new(feed->events, json_pack("[i, O]", event, object));
}

static void publish(struct store *store, enum event event, json_t *item)
{
    for (size_t i = 0; i < ARRAY_LEN(store->feeds); i++)
        feed_add(store->feeds[i], event, item);
}

void store_put(struct simulation *sim, struct store *store, json_t *item)
{
    json_object_set_new(tree_get(item, "metadata"), "resourceVersion", json_sprintf("%ld", ++sim->version));
    publish(store, EVENT_CHANGED, item);
    json_object_set_new(store->items, name_of(item), item);
}

void store_delete(struct store *store, json_t *item)
{
    json_auto_t *kept = json_incref(item);
    publish(store, EVENT_DELETED, kept);
    json_object_del(store->items, name_of(kept));
}

void feed_cut(struct feed *feed)
{
    json_array_clear(feed->events);
    feed->cut = true;
}

void feed_relist(struct feed *feed, const struct store *store)
{
    json_array_clear(feed->events);
    feed->cut = false;
    feed_add(feed, EVENT_LISTING, json_null());
    const char *name;
    json_t *item;
    json_object_foreach (store->items, name, item)
        feed_add(feed, EVENT_CHANGED, item);
    feed_add(feed, EVENT_LISTED, json_null());
}

json_t *feed_next(struct feed *feed, enum event *event)
{
    const json_t *next = json_array_get(feed->events, 0);
    *event = json_integer_value(json_array_get(next, 0));
    json_t *object = json_incref(json_array_get(next, 1));
    json_array_remove(feed->events, 0);
    return object;
}

json_t *pod_now(const struct simulation *sim, const json_t *pod)
{
    json_t *stored = json_object_get(sim->pods.items, name_of(pod));
    return stored && strcmp(uid_of(stored), uid_of(pod)) == 0 ? stored : NULL;
}

void pod_patch(struct simulation *sim, const json_t *pod, json_t *patch)
{
    json_t *changed = json_deep_copy(pod_now(sim, pod));
    if (changed) {
        json_object_update_recursive(changed, patch);
        store_put(sim, &sim->pods, changed);
    }
    json_decref(patch);
}

void pod_wake(struct simulation *sim, const json_t *pod)
{
    json_t *unique = json_sprintf("%ld", sim->version);
    pod_patch(sim, pod, json_pack("{s:{s:{s:o}}}", "metadata", "annotations", ANNOTATION_WAKE, unique));
}

void pod_terminate(struct simulation *sim, const json_t *pod)
{
    pod_patch(sim, pod, json_pack("{s:{s:s}}", "metadata", "deletionTimestamp", "now"));
}

bool flight_can_land(const struct simulation *sim, const struct flight *flight)
{
    const json_t *pod = flight->binding ? pod_now(sim, flight->binding) : NULL;
    return pod && !*node_of(pod) && strcmp(version_of(pod), flight->version) == 0;
}
