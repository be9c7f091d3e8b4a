/* api/kube's calls, lists and watches, over a network that delays, refuses and loses them. */
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "api/kube/transport.h"
#include "api/kube/watch.h"
#include "tests/simulation/api_server.h"
#include "tests/simulation/checks.h"
#include "tests/simulation/replica.h"

enum {
    TRIP_MS = 15,
    WORST_TRIP_MS = 1500,
    /* with a slow trip, within the 11 s for which docs/internals/replicas.md lets a Binding be on its way */
    LATEST_MS = 9000,
    RELIST_POLL_MS = 200,
    LIST_MS = 100,
    WORST_LIST_MS = 3000,
    CALLS_BETWEEN_FAULTS = 40,
};

static struct replica *replica_of(struct kube_client *client)
{
    return (struct replica *)client;
}

static void request_end(struct request_under_way *request)
{
    LL_DELETE(sim.requests, request);
    json_decref(request->body);
    free(request);
}

static int arrive(struct request_under_way *request, json_t **reply)
{
    if (sim.tracing && !strstr(request->path, "/leases")) {
        AUTO_BUFFER body = {0};
        tree_write(request->body, &body);
        TRACE("%s %s %.200s (on pods %ld, nodes %ld)", request->method, request->path, body.data ?: "",
              request->evidence.pods, request->evidence.nodes);
    }
    int status = api_serve(request, reply);
    if (!kube_status_ok(status))
        TRACE("  gives %d", status);
    request_end(request);
    return status;
}

static void arrive_unanswered(void *request)
{
    json_auto_t *unused = NULL;
    arrive(request, &unused);
}

static struct request_under_way *request_begin(const struct kube_call *call)
{
    struct request_under_way *request = NEW(struct request_under_way);
    snprintf(request->method, sizeof request->method, "%s", call->method);
    snprintf(request->path, sizeof request->path, "%s", call->path);
    request->body = json_deep_copy(call->body);
    if (*fiber_local())
        request->evidence = *(struct evidence_age *)*fiber_local();
    LL_PREPEND(sim.requests, request);
    return request;
}

static int exchange(struct replica *replica, const struct kube_call *call, json_t **reply)
{
    /* No 403, which gpupack takes as final: it leaves such a pod to the scheduler's own sweep. */
    static const int refusals[] = {KUBE_NOT_SENT, KUBE_NO_REPLY, MHD_HTTP_TOO_MANY_REQUESTS, MHD_HTTP_UNAUTHORIZED,
                                   MHD_HTTP_INTERNAL_SERVER_ERROR};
    int64_t deadline_ms = sim.now_ms + call->timeout_ms;
    if (fault_strikes(CALLS_BETWEEN_FAULTS)) {
        fiber_sleep(random_delay_ms(TRIP_MS, call->timeout_ms));
        return refusals[random_below(ARRAY_LEN(refusals))];
    }
    struct request_under_way *request = request_begin(call);
    /* Bindings are late more often, since that is when they do harm. */
    if (fault_strikes(strstr(call->path, "/binding") ? CALLS_BETWEEN_FAULTS / 4 : CALLS_BETWEEN_FAULTS)) {
        time_after(random_below(LATEST_MS), arrive_unanswered, request);
        fiber_sleep(random_below(call->timeout_ms));
        return random_below(2) ? KUBE_NO_REPLY : MHD_HTTP_GATEWAY_TIMEOUT;
    }
    int trip_ms = random_delay_ms(TRIP_MS, WORST_TRIP_MS);
    fiber_sleep(MIN(trip_ms, call->timeout_ms));
    if (sim.now_ms >= deadline_ms) {
        request_end(request);
        return KUBE_NO_REPLY;
    }
    if (replica->dead) {
        time_after(random_below(LATEST_MS - 4000), arrive_unanswered, request);
        return KUBE_NO_REPLY;
    }
    int status = arrive(request, reply);
    trip_ms = random_delay_ms(TRIP_MS, WORST_TRIP_MS);
    fiber_sleep(MIN(trip_ms, deadline_ms - sim.now_ms));
    return sim.now_ms >= deadline_ms || fault_strikes(CALLS_BETWEEN_FAULTS) ? KUBE_NO_REPLY : status;
}

int kube_call(struct kube_client *client, const struct kube_call *call, json_t **reply, struct error *err)
{
    struct replica *replica = replica_of(client);
    json_auto_t *answer = NULL;
    int status = replica->dead ? KUBE_NOT_SENT : exchange(replica, call, &answer);
    if (!kube_status_ok(status))
        error_format(err, "status %d", status);
    if (reply)
        *reply = !kube_status_ok(status) ? NULL : json_incref(answer) ?: json_object();
    return status;
}

int kube_call_on(struct kube_client *client, struct kube_connection *own, const struct kube_call *call, json_t **reply,
                 struct error *err)
{
    (void)own;
    return kube_call(client, call, reply, err);
}

const struct kube_server *kube_client_server(const struct kube_client *client)
{
    (void)client;
    return NULL;
}

bool kube_client_sleep(const struct kube_client *client, int64_t wait_ms)
{
    fiber_sleep(wait_ms);
    return !replica_of((struct kube_client *)client)->dead;
}

struct kube_connection *kube_connection_create(const struct kube_server *server)
{
    (void)server;
    return NULL;
}

void kube_connection_destroy(struct kube_connection *connection)
{
    (void)connection;
}

char *kube_pod_path(const char *namespace, const char *name, const char *suffix)
{
    struct buffer path = {0};
    buffer_printf(&path, "/api/v1/namespaces/%s/pods/%s%s", namespace, name, suffix ?: "");
    return path.data;
}

static enum object_kind kind_of(const struct kube_watcher *watcher)
{
    return strstr(watcher->path, "budgets") ? KIND_BUDGET : strstr(watcher->path, "nodes") ? KIND_NODE : KIND_POD;
}

static void deliver(const struct kube_watcher *watcher, const json_t *tree, bool deleted)
{
    AUTO_BUFFER text = {0};
    tree_write(tree, &text);
    (deleted ? watcher->deleted : watcher->changed)(watcher->context, (struct span){text.data, text.length});
}

/* The feed, if there is one, resumes where the list was taken. */
static bool list(struct replica *replica, const struct kube_watcher *watcher, struct feed *feed)
{
    watcher->listing(watcher->context);
    fiber_sleep(random_delay_ms(LIST_MS, WORST_LIST_MS));
    json_auto_t *items = api_list(kind_of(watcher), strstr(watcher->field_selector ?: "", "spec.nodeName=,"));
    if (feed)
        feed->cut = false;
    size_t page_end = random_below(json_array_size(items));
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (i == page_end) {
            fiber_sleep(random_delay_ms(LIST_MS, WORST_LIST_MS));
            if (replica->dead || fault_strikes(8))
                return false;
        }
        deliver(watcher, json_array_get(items, i), false);
    }
    return !replica->dead && !(feed && feed->cut);
}

int kube_list(struct kube_client *client, const struct kube_watcher *watcher)
{
    return list(replica_of(client), watcher, NULL) ? 0 : -1;
}

static void relist(struct replica *replica, const struct kube_watcher *watcher, struct feed *feed)
{
    if (!list(replica, watcher, feed)) {
        feed_cut(feed);
        return;
    }
    TRACE("host %d has listed %s", replica->host, watcher->path);
    feed->current = true;
    watcher->listed(watcher->context);
    check_ledger(replica);
}

void kube_watch(struct kube_client *client, const struct kube_watcher *watcher)
{
    struct replica *replica = replica_of(client);
    struct feed *feed = &replica->feeds[kind_of(watcher)];
    feed_open(feed, 1U << kind_of(watcher));
    for (int64_t polled_ms = 0; !replica->dead;) {
        if (watcher->relist_fd && (feed->cut || sim.now_ms >= polled_ms + RELIST_POLL_MS)) {
            polled_ms = sim.now_ms;
            if (eventfd_read(*watcher->relist_fd, &(eventfd_t){0}) == 0)
                feed_cut(feed);
        }
        struct watch_event event;
        if (feed->cut) {
            relist(replica, watcher, feed);
        } else if (feed_take(feed, &event)) {
            deliver(watcher, event.tree, event.deleted);
            json_decref(event.tree);
            check_ledger(replica);
        } else {
            feed_await(feed, RELIST_POLL_MS);
        }
    }
    feed_close(feed);
}
