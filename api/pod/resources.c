#include "api/pod/resources.h"

#include <inttypes.h>

#include "api/kube/quantity.h"
#include "api/pod/keys.h"
#include "api/pod/limiter.h"
#include "base/json/tree.h"

/* The running totals of one pod. */
struct totals {
    struct needs *needs;
    struct peak cpu, memory, seats[MAX_SEAT_REQUESTS], extras[MAX_EXTRAS];
    size_t container_shares;
};

/* The amounts of one container, as written. */
struct written {
    int64_t memory_mib, compute, gpus;
};

json_t *pod_container(const json_t *pod, size_t position, enum phase *phase)
{
    const json_t *init = tree_get(pod, "spec", "initContainers");
    json_t *container = json_array_get(init, position);
    if (!container) {
        *phase = PHASE_APP;
        return json_array_get(tree_get(pod, "spec", "containers"), position - json_array_size(init));
    }
    *phase = tree_is(container, "restartPolicy", "Always") ? PHASE_SIDECAR : PHASE_INIT;
    return container;
}

const char *container_find_resource(const json_t *container, bool (*matches)(const char *name))
{
    static const char *const lists[] = {"limits", "requests"};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        json_t *amounts = tree_get(container, "resources", lists[i]);
        tree_each_member (name, value, amounts) {
            int64_t amount;
            if (matches(name) && (quantity_read(value, QUANTITY_MILLI, &amount, &(struct error){0}) < 0 || amount))
                return name;
        }
    }
    return NULL;
}

const char *pod_find_resource(const json_t *pod, bool (*matches)(const char *name))
{
    enum phase phase;
    const json_t *container;
    const char *found = NULL;
    for (size_t i = 0; !found && (container = pod_container(pod, i, &phase)); i++)
        found = container_find_resource(container, matches);
    return found;
}

bool pod_has_claims(const json_t *pod)
{
    return json_array_size(tree_get(pod, "spec", "resourceClaims")) || pod_find_resource(pod, is_device_class_resource);
}

int gpu_memory_read(const json_t *value, int64_t *mib, struct error *err)
{
    int64_t bytes;
    if (quantity_read(value, QUANTITY_ROUNDED_UP, &bytes, err) < 0)
        return -1;
    if (bytes > 0 && bytes < MIB)
        return error_set(err, "%" PRId64 " bytes is under 1Mi; did you mean %" PRId64 "%s?", bytes, bytes,
                         bytes <= 200 ? "Gi" : "Mi");
    *mib = bytes / MIB + (bytes % MIB != 0);
    return 0;
}

/* A lone limit counts as the request, as it does once the API server has stored the pod. */
static const json_t *requested(const json_t *resources, const char *name)
{
    const json_t *request = tree_get(resources, "requests", name);
    return request ? request : tree_get(resources, "limits", name);
}

/* Leaves the amounts alone where the value is NULL. */
static int read_host(const json_t *cpu, const json_t *memory, int64_t *cpu_milli, int64_t *bytes, struct error *err)
{
    if (cpu && quantity_read(cpu, QUANTITY_MILLI, cpu_milli, err) < 0)
        return error_wrap(err, "cpu");
    if (memory && quantity_read(memory, QUANTITY_ROUNDED_UP, bytes, err) < 0)
        return error_wrap(err, "memory");
    return 0;
}

static int add_extra(struct totals *totals, enum phase phase, const char *resource, int64_t amount, struct error *err)
{
    struct extra *extras = totals->needs->request.extras;
    size_t at = 0;
    while (at < MAX_EXTRAS && extras[at].key && extras[at].key != key_of(resource))
        at++;
    if (at == MAX_EXTRAS)
        return error_set(err, "a pod may ask for at most %d other " NVIDIA_PREFIX " resources", MAX_EXTRAS);
    peak_add(&totals->extras[at], phase, amount);
    extras[at] = (struct extra){key_of(resource), totals->extras[at].most};
    return 0;
}

static int add_seats(struct totals *totals, const json_t *container, enum phase phase, const char *resource,
                     const json_t *value, struct error *err)
{
    struct needs *needs = totals->needs;
    int64_t seats;
    if (quantity_read(value, QUANTITY_WHOLE, &seats, err) < 0)
        return -1;
    if (!seats)
        return 0;
    if (!is_seat_resource(resource))
        return add_extra(totals, phase, resource, seats, err);
    size_t at = 0;
    while (at < needs->request.seat_request_count && needs->request.seat_requests[at].resource_key != key_of(resource))
        at++;
    if (at == MAX_SEAT_REQUESTS)
        return error_set(err, "a pod may ask for at most %d kinds of plugin device", MAX_SEAT_REQUESTS);
    needs->request.seat_request_count = MAX(needs->request.seat_request_count, at + 1);
    peak_add(&totals->seats[at], phase, seats);
    struct seat_request *seat_request = &needs->request.seat_requests[at];
    seat_request->resource_key = key_of(resource);
    seat_request->seats = MIN(totals->seats[at].most, INT32_MAX);
    seat_request->most_in_one_container = MAX(seat_request->most_in_one_container, MIN(seats, INT32_MAX));

    *APPEND(needs->plugin_uses, needs->plugin_use_count) =
        (struct plugin_use){copy_text(tree_text(container, "name")), copy_text(resource), seats};
    return 0;
}

static int read_own(const char *resource, const json_t *value, struct written *written, struct error *err)
{
    if (strcmp(resource, RESOURCE_MEMORY) == 0)
        return gpu_memory_read(value, &written->memory_mib, err);
    if (strcmp(resource, RESOURCE_COMPUTE) == 0)
        return quantity_read(value, QUANTITY_WHOLE, &written->compute, err) < 0
                   ? error_wrap(err, "write a whole percentage with no sign, such as 25")
                   : 0;
    if (strcmp(resource, RESOURCE_GPUS) == 0)
        return quantity_read(value, QUANTITY_WHOLE, &written->gpus, err);
    return error_set(err, "unknown resource; use " RESOURCE_MEMORY ", " RESOURCE_COMPUTE " or " RESOURCE_GPUS);
}

static int split_over_cards(struct written written, struct container_request *request, struct error *err)
{
    int64_t cards = MAX(written.gpus, 1);
    if (cards > MAX_CARDS)
        return error_set(err, RESOURCE_GPUS ": %" PRId64 " is above the limit of %d cards", cards, MAX_CARDS);
    if (!written.memory_mib && !written.compute)
        written.compute = FULL_COMPUTE * cards;
    if (written.compute > FULL_COMPUTE * cards)
        return error_set(err,
                         RESOURCE_COMPUTE ": %" PRId64 " is more than 100 a card; lower it or raise " RESOURCE_GPUS,
                         written.compute);
    if (written.compute % cards)
        return error_set(err, RESOURCE_COMPUTE ": %" PRId64 " does not divide over %" PRId64 " cards; try %" PRId64,
                         written.compute, cards, roundup(written.compute, cards));
    if (howmany(written.memory_mib, cards) > MAX_DEVICE_MIB)
        return error_set(err, RESOURCE_MEMORY ": more than the limit of 4Ti a card; check the unit");
    request->each = (struct amount){howmany(written.memory_mib, cards), written.compute / cards};
    request->cards = cards;
    return 0;
}

static int add_container(struct totals *totals, const json_t *container, struct container_request request,
                         struct error *err)
{
    struct needs *needs = totals->needs;
    const char *name = tree_text(container, "name");
    totals->container_shares += request.cards;
    if (needs->request.container_count == MAX_CONTAINERS || totals->container_shares > MAX_SHARES)
        return error_set(err, "a pod may have at most %d containers with gpupack resources, on %d cards in all",
                         MAX_CONTAINERS, MAX_SHARES);
    bool taken = false;
    for (size_t i = 0; i < needs->request.container_count; i++)
        taken |= strcmp(needs->container_names[i], name) == 0;
    if (taken || !*name || strlen(name) > 63)
        return error_set(err, "it needs a name of its own, of 1 to 63 characters");
    needs->limited |= container_is_limited(container) << needs->request.container_count;
    needs->container_names[needs->request.container_count] = must(strdup(name));
    needs->request.containers[needs->request.container_count++] = request;
    return 0;
}

static int read_container(struct totals *totals, const json_t *container, enum phase phase, struct error *err)
{
    const json_t *resources = tree_get(container, "resources");
    if (!json_is_object(container) || (resources && !json_is_object(resources)))
        return error_set(err, "it and its resources must be objects");
    int64_t cpu_milli = 0, bytes = 0;
    if (read_host(requested(resources, "cpu"), requested(resources, "memory"), &cpu_milli, &bytes, err) < 0)
        return -1;
    peak_add(&totals->cpu, phase, cpu_milli);
    peak_add(&totals->memory, phase, bytes);

    struct written written = {0};
    static const char *const lists[] = {"requests", "limits"};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        json_t *list = tree_get(resources, lists[i]);
        if (list && !json_is_object(list))
            return error_set(err, "resources.%s must be an object", lists[i]);
        tree_each_member (name, value, list) {
            if (i > 0 && tree_get(resources, "requests", name))
                continue;
            if ((after_prefix(name, NVIDIA_PREFIX) && add_seats(totals, container, phase, name, value, err) < 0) ||
                (after_prefix(name, GPUPACK_PREFIX) && read_own(name, value, &written, err) < 0))
                return error_wrap(err, "%.100s", name);
        }
    }
    /* Where a LimitRange demands it, the check repeats another container's amounts. It uses that one's devices. */
    if ((!written.memory_mib && !written.compute && !written.gpus) ||
        (phase == PHASE_INIT && tree_is(container, "name", CHECK_CONTAINER)))
        return 0;
    struct container_request request = {.phase = phase};
    return split_over_cards(written, &request, err) < 0 ? -1 : add_container(totals, container, request, err);
}

int pod_resources_read(const json_t *pod, struct needs *needs, struct error *err)
{
    const json_t *init = tree_get(pod, "spec", "initContainers");
    if (!json_is_array(tree_get(pod, "spec", "containers")) || (init && !json_is_array(init)))
        return error_set(err, "spec.containers and spec.initContainers must be lists");
    struct totals totals = {.needs = needs};
    enum phase phase;
    const json_t *container;
    for (size_t i = 0; (container = pod_container(pod, i, &phase)); i++)
        if (read_container(&totals, container, phase, err) < 0)
            return error_wrap(err, "container \"%.63s\"", tree_text(container, "name"));

    const json_t *whole = tree_get(pod, "spec", "resources", "requests"), *overhead = tree_get(pod, "spec", "overhead");
    struct peak cpu = {totals.cpu.most, 0}, memory = {totals.memory.most, 0};
    int64_t extra_milli = 0, extra_bytes = 0;
    if (read_host(tree_get(whole, "cpu"), tree_get(whole, "memory"), &cpu.running, &memory.running, err) < 0)
        return error_wrap(err, "spec.resources");
    if (read_host(tree_get(overhead, "cpu"), tree_get(overhead, "memory"), &extra_milli, &extra_bytes, err) < 0)
        return error_wrap(err, "spec.overhead");
    peak_add(&cpu, PHASE_APP, extra_milli);
    peak_add(&memory, PHASE_APP, extra_bytes);
    needs->request.cpu_milli = cpu.most;
    needs->request.memory_bytes = memory.most;
    return 0;
}
