/* /bind: books the pod, writes its Binding, and finds out what became of one whose fate is unclear. */
#include <microhttpd.h>
#include <stdio.h>

#include "api/pod/record.h"
#include "api/protocol/protocol.h"
#include "base/clock.h"
#include "base/log.h"
#include "extender/leader/leader.h"
#include "extender/pod_calls.h"
#include "ledger/views.h"
#include "report/reasons.h"

enum {
    WRITE_MS = 1000, /* of those, kept for the Binding by a bind that waits for a card */
    CARD_POLL_MS = 25,
    MAX_ATTEMPTS = 4
};

enum finding {
    FOUND_NOTHING, /* the API server did not say */
    FOUND_SETTLED, /* bound or gone, and the ledger knows */
    FOUND_SAME_VERSION,
    FOUND_NEW_VERSION, /* unbound at the version now in the ticket, so that no earlier Binding can land */
};

static void report(struct service *service, const struct ticket *ticket, enum outcome outcome)
{
    LOCK(service);
    ledger_bind_end(service->ledger, ticket, outcome);
}

/* Judges the reply to a direct read or write of the pod, which unlike a watch event is never stale. */
static enum finding judge(struct service *service, const struct pod_ref *ref, struct ticket *ticket, int status,
                          const json_t *reply)
{
    AUTO_POD pod = {0};
    struct error unused;
    if (status != MHD_HTTP_NOT_FOUND && (!reply || pod_decode(reply, POD_FROM_CLUSTER, &pod, &unused) < 0))
        return FOUND_NOTHING;
    if (status == MHD_HTTP_NOT_FOUND || strcmp(pod.uid, ref->uid) != 0 || pod.finished) {
        report(service, ticket, OUTCOME_POD_GONE);
        return FOUND_SETTLED;
    }
    if (*pod.node_name) {
        LOCK(service);
        ledger_bind_found(service->ledger, ticket, &pod);
        return FOUND_SETTLED;
    }
    if (strcmp(pod.version, ticket->version) == 0)
        return FOUND_SAME_VERSION;
    snprintf(ticket->version, sizeof ticket->version, "%s", pod.version);
    return FOUND_NEW_VERSION;
}

static enum finding look_up(struct service *service, const struct pod_ref *ref, struct ticket *ticket,
                            int64_t deadline_ms, struct error *err)
{
    json_auto_t *reply = NULL;
    int status = pod_call(service, ref, "GET", "", NULL, deadline_ms, &reply, err);
    return judge(service, ref, ticket, status, reply);
}

void binding_settle(struct service *service, const struct pod_ref *ref, struct ticket *ticket, int64_t deadline_ms)
{
    struct error err;
    enum finding finding = look_up(service, ref, ticket, deadline_ms, &err);
    if (finding == FOUND_SAME_VERSION) {
        json_auto_t *reply = NULL;
        int status = pod_touch(service, ref, deadline_ms, &reply, &err);
        finding = judge(service, ref, ticket, status, reply);
    }
    if (finding != FOUND_SETTLED)
        report(service, ticket, finding == FOUND_NEW_VERSION ? OUTCOME_NEVER : OUTCOME_UNSURE);
}

struct binding {
    struct pod_ref ref;
    struct ticket ticket;
    const char *node;
    json_t *annotations;
    int64_t deadline_ms;
    uint64_t term; /* in which it was booked */
};

static int post_binding(struct service *service, const struct binding *binding, struct error *err)
{
    const struct pod_ref *ref = &binding->ref;
    json_auto_t *body = json_pack("{s:s, s:s, s:{s:s, s:s, s:s, s:s, s:O}, s:{s:s, s:s}}", "apiVersion", "v1", "kind",
                                  "Binding", "metadata", "name", ref->name, "namespace", ref->namespace, "uid",
                                  ref->uid, "resourceVersion", binding->ticket.version, "annotations",
                                  binding->annotations, "target", "kind", "Node", "name", binding->node);
    /* Left to itself, the API server would keep trying for a minute. */
    char suffix[32];
    snprintf(suffix, sizeof suffix, "/binding?timeout=%dms", BIND_MS);
    return pod_call(service, ref, "POST", suffix, body, binding->deadline_ms, NULL, err);
}

/* Always reports an outcome to the ledger. Returns 0 if this Binding is known to have landed. */
static int write_binding(struct service *service, struct binding *binding, struct error *err)
{
    struct ticket *ticket = &binding->ticket;
    /* Only a Binding that carries a version can be voided later, so one is fetched if the scheduler sent none. */
    enum finding finding =
        *ticket->version ? FOUND_NEW_VERSION : look_up(service, &binding->ref, ticket, binding->deadline_ms, err);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && finding == FOUND_NEW_VERSION; attempt++) {
        /* This comes after the version was read, so a later leader's fence will change that version. */
        if (leader_term(service) != binding->term) {
            error_format(err, "this replica no longer leads");
            break;
        }
        int status = post_binding(service, binding, err);
        if (status / 100 == 2) {
            report(service, ticket, OUTCOME_LANDED);
            return 0;
        }
        if (status == KUBE_NO_REPLY || status >= 500 || status == MHD_HTTP_REQUEST_TIMEOUT) {
            binding_settle(service, &binding->ref, ticket, binding->deadline_ms);
            return -1;
        }
        if (status != MHD_HTTP_CONFLICT && status != MHD_HTTP_NOT_FOUND)
            break;
        struct error unused; /* the Binding's own error says more */
        finding = look_up(service, &binding->ref, ticket, binding->deadline_ms, &unused);
    }
    if (finding != FOUND_SETTLED)
        report(service, ticket, finding == FOUND_NOTHING && *ticket->version ? OUTCOME_UNSURE : OUTCOME_NEVER);
    return -1;
}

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
    int result = write_binding(service, &binding, err);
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
