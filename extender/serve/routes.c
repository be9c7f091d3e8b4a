/* Decides who may ask for what, and which endpoint answers. */
#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdio.h>

#include "api/protocol.h"
#include "extender/serve/leader.h"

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
    if (!ledger_find(service->ledger, uid))
        return error_set(err, "no pod has this UID");
    ledger_pod_gone(service->ledger, uid);
    error_reply("", &reply->body);
    return 0;
}

enum need {
    NEEDS_NOTHING,
    NEEDS_CLUSTER,
    NEEDS_A_LEADER,
    NEEDS_TO_LEAD,
};

/* kube-scheduler shows the Error of filter and bind only if it comes with a 200. */
static const struct route {
    const char *method, *path;
    endpoint *serve;
    enum need need;
    int error_status;
} routes[] = {
    {"POST", "/filter", serve_filter, NEEDS_TO_LEAD, MHD_HTTP_OK},
    {"POST", "/prioritize", serve_prioritize, NEEDS_TO_LEAD, MHD_HTTP_BAD_REQUEST},
    {"POST", "/bind", serve_bind, NEEDS_TO_LEAD, MHD_HTTP_OK},
    {"POST", "/preempt", serve_preempt, NEEDS_TO_LEAD, MHD_HTTP_BAD_REQUEST},
    {"GET", "/state", serve_state, NEEDS_CLUSTER, MHD_HTTP_BAD_REQUEST},
    {"GET", "/healthz", serve_ok, NEEDS_NOTHING, 0},
    {"GET", "/readyz", serve_ok, NEEDS_A_LEADER, 0},
    {"DELETE", PODS_PATH, serve_delete, NEEDS_CLUSTER, MHD_HTTP_NOT_FOUND},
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

static bool from_web_page(const struct http_request *request, bool reads_only)
{
    const char *host = http_header(request, "Host");
    return (host && !names_this_machine(host)) || http_header(request, "Origin") ||
           (!reads_only && http_header(request, "Sec-Fetch-Site"));
}

/* Why the service cannot answer now, or NULL. */
static const char *unmet(struct service *service, enum need need)
{
    if (need == NEEDS_NOTHING || (need == NEEDS_TO_LEAD && leader_await(service)))
        return NULL;
    if (!service_ready(service))
        return "gpupack is still reading the cluster";
    if (need == NEEDS_CLUSTER || (need == NEEDS_A_LEADER && leader_settled(service)))
        return NULL;
    return "this gpupack replica does not lead";
}

void route_request(void *context, const struct http_request *request, struct http_reply *reply)
{
    struct service *service = context;
    const struct route *route = find_route(request->path);
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    const char *obstacle;
    struct error err;
    if (from_web_page(request, strcmp(method, "GET") == 0)) {
        http_fail(reply, MHD_HTTP_FORBIDDEN, "requests from web pages, or to a name other than localhost, are refused");
    } else if (!route) {
        http_fail(reply, MHD_HTTP_NOT_FOUND, "no such endpoint; try /state");
    } else if (strcmp(method, route->method) != 0) {
        reply->allow = route->method;
        error_format(&err, "use %s for this endpoint", route->method);
        http_fail(reply, MHD_HTTP_METHOD_NOT_ALLOWED, err.text);
    } else if ((obstacle = unmet(service, route->need))) {
        reply->close = true; /* so that a caller behind a Service can reach another replica */
        http_fail(reply, route->error_status == MHD_HTTP_OK ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, obstacle);
    } else if (route->serve(service, request, reply, &err) < 0) {
        http_fail(reply, route->error_status, err.text);
    }
}
