#include "extender/binding.h"

#include <microhttpd.h>
#include <stdio.h>

#include "extender/leader/leader.h"
#include "extender/pod_calls.h"

enum {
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

static int post_binding(struct service *service, const struct binding *binding, struct error *err)
{
    const struct pod_ref *ref = &binding->ref;
    json_auto_t *body = json_pack("{s:s, s:s, s:{s:s, s:s, s:s, s:s, s:O*}, s:{s:s, s:s}}", "apiVersion", "v1", "kind",
                                  "Binding", "metadata", "name", ref->name, "namespace", ref->namespace, "uid",
                                  ref->uid, "resourceVersion", binding->ticket.version, "annotations",
                                  binding->annotations, "target", "kind", "Node", "name", binding->node);
    /* Left to itself, the API server would keep trying for a minute. */
    char suffix[32];
    snprintf(suffix, sizeof suffix, "/binding?timeout=%dms", BIND_MS);
    return pod_call(service, ref, "POST", suffix, body, binding->deadline_ms, NULL, err);
}

int binding_write(struct service *service, struct binding *binding, struct error *err)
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
        if (kube_status_ok(status)) {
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
