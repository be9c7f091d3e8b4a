/* /bind: books the pod, waits for any card that is being borrowed for it, and writes its Binding. */
#include "api/pod/record.h"
#include "api/protocol/protocol.h"
#include "base/clock.h"
#include "base/log.h"
#include "extender/binding.h"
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

static int begin(struct service *service, const struct bind_args *args, struct binding *binding, struct error *err)
{
    binding->term = leader_term(service);
    if (!binding->term)
        return error_set(err, "this replica no longer leads");
    struct bind_start start;
    int begun = book(service, args, &start, err);
    if (begun == BIND_NO_ROOM)
        return error_set(err, "the pod does not fit on %s: %s", args->node, reason_text(start.refusal).text);
    const struct allocation *given = start.allocation;
    if (given) {
        binding->ref = given->pod;
        binding->ticket = start.ticket;
        binding->annotations = record_encode(given->needs, &given->node, &given->placement, service->device_prefix);
    }
    allocation_destroy(start.allocation);
    return begun;
}

static int bind_pod(struct service *service, const struct bind_args *args, struct error *err)
{
    struct binding binding = {.node = args->node, .deadline_ms = clock_ms() + BIND_MS};
    int begun;
    while ((begun = begin(service, args, &binding, err)) == BIND_AWAITS_CARD) {
        if (clock_ms() + WRITE_MS >= binding.deadline_ms)
            return error_set(err,
                             "still waiting to borrow a card from the device plugin; the scheduler will try again");
        clock_sleep(CARD_POLL_MS);
    }
    if (begun != BIND_BEGUN || !service->kube)
        return MIN(begun, 0);
    if (service->cdi_annotations)
        record_add_cdi(binding.annotations);
    error_format(err, "the pod is gone or bound elsewhere");
    int result = binding_write(service, &binding, err);
    json_decref(binding.annotations);
    return result == 0 || is_bound_there(service, args) ? 0 : error_wrap(err, "writing the Binding");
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
