/* /bind: books the pod, waits for any card that is being borrowed for it, and writes its Binding. */
#include "api/pod/limiter.h"
#include "api/pod/record.h"
#include "api/protocol/protocol.h"
#include "base/clock.h"
#include "base/log.h"
#include "extender/binding.h"
#include "extender/delivery/delivery.h"
#include "extender/events.h"
#include "extender/leader/leader.h"
#include "ledger/views.h"
#include "report/reasons.h"

enum {
    WRITE_MS = 1000, /* of those, kept for the Binding by a bind that waits for a card */
    CARD_POLL_MS = 25,
};

static bool is_bound_there(struct service *service, const struct bind_args *args)
{
    LOCK(service);
    AUTO_POD_VIEW pod = ledger_view_pod(service->ledger, args->uid);
    return pod.state == POD_BOUND && pod.node == cluster_find(ledger_cluster(service->ledger), key_of(args->node));
}

static int book(struct service *service, const struct bind_args *args, struct bind_start *start, struct error *err)
{
    struct bind_order order = {args->uid, args->namespace, args->name, args->node, .now_ms = clock_ms()};
    order.host_checked = order.wants_allocation = service->kube;
    LOCK(service);
    int begun = ledger_bind_begin(service->ledger, &order, start, err);
    if (begun == BIND_BEGUN && !service->kube)
        ledger_bind_in_memory(service->ledger, &start->ticket);
    return begun;
}

static int begin(struct service *service, const struct bind_args *args, struct binding *binding,
                 struct allocation **given, struct error *err)
{
    binding->term = leader_term(service);
    if (!binding->term)
        return error_set(err, "this replica no longer leads");
    struct bind_start start;
    int begun = book(service, args, &start, err);
    if (begun == BIND_NO_ROOM)
        return error_set(err, "the pod does not fit on %s: %s", args->node, reason_text(start.refusal).text);
    *given = start.allocation;
    if (*given) {
        binding->ref = start.allocation->pod;
        binding->ticket = start.ticket;
    }
    return begun;
}

/* The annotations, which the caller owns, once all that they point at is there; or NULL. */
static json_t *prepare(struct service *service, const struct binding *binding, const struct allocation *given,
                       struct error *err)
{
    json_auto_t *annotations = record_encode(given->needs, &given->node, &given->placement, service->device_prefix);
    if (given->needs->mounts_limiter) {
        json_auto_t *architecture =
            delivery_await(service, binding->ref.namespace, binding->node, binding->deadline_ms - WRITE_MS, err);
        if (!architecture)
            return NULL;
        record_add_limiter(annotations, given->needs, binding->ref.uid, architecture);
    }
    if (service->cdi_annotations)
        record_add_cdi(annotations);
    return json_incref(annotations);
}

static void warn_if_unlimited(struct service *service, const struct allocation *given)
{
    const struct needs *needs = given->needs;
    for (size_t i = 0; needs->limiter == LIMITER_ON && i < needs->request.container_count; i++) {
        if (is_fraction(&needs->request.containers[i]) && !(needs->limited >> i & 1)) {
            struct error message;
            error_format(&message, "Container %s has no limit on its GPU memory: %s", needs->container_names[i],
                         needs->mounts_limiter
                             ? "it has a mount of its own at /etc, /etc/ld.so.preload or " LIMITER_FOLDER
                             : "the limiter is off for the cluster");
            pod_event(service, &given->pod, "Warning", "NotLimited", message.text);
            return;
        }
    }
}

static int finish(struct service *service, const struct bind_args *args, struct binding *binding,
                  const struct allocation *given, struct error *err)
{
    json_auto_t *annotations = binding->annotations = prepare(service, binding, given, err);
    if (!annotations) {
        LOCK(service);
        ledger_bind_end(service->ledger, &binding->ticket, OUTCOME_NEVER);
        return -1;
    }
    error_format(err, "the pod is gone or bound elsewhere");
    if (binding_write(service, binding, err) < 0 && !is_bound_there(service, args))
        return error_wrap(err, "writing the Binding");
    warn_if_unlimited(service, given);
    return 0;
}

static int bind_pod(struct service *service, const struct bind_args *args, struct error *err)
{
    struct binding binding = {.node = args->node, .deadline_ms = clock_ms() + BIND_MS};
    struct allocation *given = NULL;
    int begun;
    while ((begun = begin(service, args, &binding, &given, err)) == BIND_AWAITS_CARD) {
        if (clock_ms() + WRITE_MS >= binding.deadline_ms)
            return error_set(err,
                             "still waiting to borrow a card from the device plugin; the scheduler will try again");
        clock_sleep(CARD_POLL_MS);
    }
    int result = given ? finish(service, args, &binding, given, err) : MIN(begun, 0);
    allocation_destroy(given);
    return result;
}

int serve_bind(struct service *service, const struct http_request *request, struct http_reply *reply, struct error *err)
{
    struct bind_args args;
    int result = bind_args_decode(request->body, &args, err);
    json_auto_t *tree = args.tree;
    if (result < 0)
        return -1;
    if (bind_pod(service, &args, err) < 0) {
        service->counters.bind_failures++;
        log_warn("bind refused", "namespace", args.namespace, "pod", args.name, "node", args.node, "error", err->text);
        return -1;
    }
    log_write(service->kube ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "pod bound", "namespace", args.namespace, "pod",
              args.name, "node", args.node, NULL);
    error_reply("", &reply->body);
    return 0;
}
