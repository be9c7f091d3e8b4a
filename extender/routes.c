/* Decides who may ask for what, and which endpoint answers. */
#include "extender/routes.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdio.h>

#include "api/protocol/protocol.h"
#include "base/clock.h"
#include "extender/leader/leader.h"

#define PODS_PATH "/pods/"

static int serve_ok(struct service *service, const struct http_request *request, struct http_reply *reply,
                    struct error *err)
{
    (void)service, (void)request, (void)err;
    reply->content_type = "text/plain";
    buffer_add_text(&reply->body, "ok\n");
    return 0;
}

static int serve_delete(struct service *service, const struct http_request *request, struct http_reply *reply,
                        struct error *err)
{
    if (service->kube)
        return error_set(err, "pods are deleted here only with --cluster; use kubectl");
    const char *uid = request->path + strlen(PODS_PATH);
    LOCK(service);
    if (!ledger_pod_gone(service->ledger, uid))
        return error_set(err, "no pod has this UID");
    error_reply("", &reply->body);
    return 0;
}

enum need {
    NEEDS_NOTHING,
    NEEDS_CLUSTER,
    NEEDS_A_LEADER,
    NEEDS_TO_LEAD,
};

/* What the status listener does with an endpoint. */
enum exposure {
    PRIVATE, /* leaves it out */
    PUBLIC,
    REPORT, /* finds out whether the caller may see pods */
};

/* kube-scheduler shows the Error of filter and bind only if it comes with a 200. */
static const struct route {
    const char *method, *path;
    endpoint *serve;
    enum need need;
    int error_status;
    enum exposure exposure;
} routes[] = {
    {"POST", "/filter", serve_filter, NEEDS_TO_LEAD, MHD_HTTP_OK, PRIVATE},
    {"POST", "/prioritize", serve_prioritize, NEEDS_TO_LEAD, MHD_HTTP_BAD_REQUEST, PRIVATE},
    {"POST", "/bind", serve_bind, NEEDS_TO_LEAD, MHD_HTTP_OK, PRIVATE},
    {"POST", "/preempt", serve_preempt, NEEDS_TO_LEAD, MHD_HTTP_BAD_REQUEST, PRIVATE},
    {"GET", "/state", serve_state, NEEDS_CLUSTER, MHD_HTTP_BAD_REQUEST, REPORT},
    {"GET", "/metrics", serve_metrics, NEEDS_CLUSTER, MHD_HTTP_BAD_REQUEST, PUBLIC},
    {"GET", "/explain", serve_explain, NEEDS_CLUSTER, MHD_HTTP_BAD_REQUEST, REPORT},
    {"GET", "/healthz", serve_ok, NEEDS_NOTHING, 0, PUBLIC},
    {"GET", "/readyz", serve_ok, NEEDS_A_LEADER, 0, PUBLIC},
    {"GET", "/", serve_dashboard, NEEDS_NOTHING, MHD_HTTP_NOT_FOUND, PUBLIC},
    {"GET", "/icon.svg", serve_dashboard, NEEDS_NOTHING, MHD_HTTP_NOT_FOUND, PUBLIC},
    {"GET", "/dashboard.css", serve_dashboard, NEEDS_NOTHING, MHD_HTTP_NOT_FOUND, PUBLIC},
    {"GET", "/dashboard.js", serve_dashboard, NEEDS_NOTHING, MHD_HTTP_NOT_FOUND, PUBLIC},
    {"DELETE", PODS_PATH, serve_delete, NEEDS_CLUSTER, MHD_HTTP_NOT_FOUND, PRIVATE},
};

static const struct route *find_route(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(routes); i++)
        if (routes[i].serve == serve_delete ? after_prefix(path, PODS_PATH) != NULL : !strcmp(path, routes[i].path))
            return &routes[i];
    return NULL;
}

/* A web page can reach loopback through a DNS name of its own, which then shows in the Host header. */
static bool names_this_machine(const char *host)
{
    char name[64];
    struct in_addr address;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host, ":"), host);
    return *name == '[' || strcasecmp(name, "localhost") == 0 || inet_pton(AF_INET, name, &address) == 1;
}

static const char *method_of(const struct http_request *request)
{
    return strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
}

/* With mutual TLS the caller is known, and uses whatever name the certificate has. */
static bool from_web_page(const struct http_request *request, bool any_host)
{
    const char *host = http_header(request, "Host");
    return (host && !any_host && !names_this_machine(host)) || http_header(request, "Origin") ||
           (strcmp(method_of(request), "GET") != 0 && http_header(request, "Sec-Fetch-Site"));
}

/* Why the service cannot answer now, or NULL. */
static const char *unmet(struct service *service, enum need need)
{
    if (need == NEEDS_NOTHING || (need == NEEDS_TO_LEAD && leader_await(service)))
        return NULL;
    if (!service_ready(service))
        return "gpupack is still reading the cluster";
    if (need == NEEDS_A_LEADER && service->webhook_untrusted)
        return "the API server does not trust the webhook yet; see gpupack's log";
    if (need == NEEDS_CLUSTER || (need == NEEDS_A_LEADER && leader_settled(service)))
        return NULL;
    return "this gpupack replica does not lead";
}

/* `route` may be NULL. On false, the reply says why not. */
static bool can_serve(struct service *service, const struct route *route, const struct http_request *request,
                      struct http_reply *reply)
{
    if (!route) {
        http_fail(reply, MHD_HTTP_NOT_FOUND, "no such endpoint; try /state");
        return false;
    }
    if (strcmp(method_of(request), route->method) != 0) {
        struct error err;
        reply->allow = route->method;
        error_format(&err, "use %s for this endpoint", route->method);
        http_fail(reply, MHD_HTTP_METHOD_NOT_ALLOWED, err.text);
        return false;
    }
    const char *obstacle = unmet(service, route->need);
    if (obstacle) {
        reply->close = true; /* so that a caller behind a Service can reach another replica */
        http_fail(reply, route->error_status == MHD_HTTP_OK ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, obstacle);
    }
    return !obstacle;
}

static void serve(struct service *service, const struct route *route, struct http_request request, bool may_see_pods,
                  struct http_reply *reply)
{
    struct error err;
    int64_t start_ns = clock_ns();
    request.may_see_pods = may_see_pods;
    if (route->serve(service, &request, reply, &err) < 0)
        http_fail(reply, route->error_status, err.text);
    counters_time_verb(&service->counters, route->path, clock_ns() - start_ns);
}

void route_verbs(void *context, const struct http_request *request, struct http_reply *reply)
{
    struct gate *gate = context;
    const struct route *route = find_route(request->path);
    struct http_request timed = *request;
    timed.waited = !leader_term(gate->service);
    if (from_web_page(request, gate->mutual_tls))
        http_fail(reply, MHD_HTTP_FORBIDDEN, "requests from web pages, or to a name other than localhost, are refused");
    else if (can_serve(gate->service, route, request, reply))
        serve(gate->service, route, timed, true, reply);
}

static enum clearance review_caller(const struct gate *gate, const struct http_request *request)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_header(request, "Authorization");
    if (!header || !gate->reviewer)
        return CLEARANCE_NOT_ALLOWED;
    if (strncasecmp(header, scheme, strlen(scheme)) != 0 || !header[strlen(scheme)])
        return CLEARANCE_BAD_TOKEN;
    return review_token(gate->reviewer, header + strlen(scheme));
}

static void serve_report(struct gate *gate, const struct route *route, const struct http_request *request,
                         struct http_reply *reply)
{
    enum clearance clearance = review_caller(gate, request);
    if (clearance == CLEARANCE_BAD_TOKEN) {
        http_fail(reply, MHD_HTTP_UNAUTHORIZED, "Kubernetes does not accept this bearer token");
    } else if (clearance == CLEARANCE_BUSY) {
        http_fail(reply, MHD_HTTP_TOO_MANY_REQUESTS, "too many tokens are being checked; try again");
    } else if (clearance == CLEARANCE_FAILED) {
        http_fail(reply, MHD_HTTP_SERVICE_UNAVAILABLE, "the token could not be checked; see gpupack's log");
    } else {
        LOCK_MUTEX(&gate->reporting);
        serve(gate->service, route, *request, clearance == CLEARANCE_ALLOWED, reply);
    }
}

void route_status(void *context, const struct http_request *request, struct http_reply *reply)
{
    struct gate *gate = context;
    const struct route *route = find_route(request->path);
    if (route && route->exposure == PRIVATE)
        route = NULL;
    if (!can_serve(gate->service, route, request, reply))
        return;
    if (route->exposure == REPORT)
        serve_report(gate, route, request, reply);
    else
        serve(gate->service, route, *request, false, reply);
}
