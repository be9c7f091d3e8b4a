#include "extender/listeners.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/version.h"
#include "extender/routes.h"

/* Each listener has limits of its own, so that callers of one take nothing from the other. */
static const struct http_limits verb_limits = {
    .body_bytes = 256 * MIB,
    .buffered_bytes = 1024 * MIB,
    .connections = 2048,
    .idle_ms = 120000, /* above kube-scheduler's 90 s, so that it is the one to close */
    .trusts_callers = true,
};
static const struct http_limits status_limits = {
    .body_bytes = 4096,
    .buffered_bytes = 256 * MIB,
    .connections = 128,
    .idle_ms = 30000,
};

struct listeners {
    struct gate gate;
    struct http_server *verbs, *status;
};

int listeners_check(const struct listener_settings *settings, struct error *err)
{
    struct http_address address;
    if (settings->status_listen && http_address_parse(settings->status_listen, &address, err) < 0)
        return error_wrap(err, "--status-listen %s", settings->status_listen);
    if (http_address_parse(settings->listen, &address, err) < 0)
        return error_wrap(err, "--listen %s", settings->listen);
    if (!address.loopback && !settings->client_ca)
        return error_set(err,
                         "--listen %s: whoever can call /bind can bind any pod, so use a loopback address, or give "
                         "--tls-cert, --tls-key and --client-ca",
                         settings->listen);
    if (!settings->tls_cert != !settings->tls_key)
        return error_set(err, "give both --tls-cert and --tls-key, or neither");
    if (settings->client_ca && !settings->tls_cert)
        return error_set(err, "--client-ca needs --tls-cert and --tls-key");
    if (settings->tls_cert && !settings->client_ca && !settings->status_listen)
        return error_set(err, "--tls-cert has no use without --client-ca or --status-listen");
    return webhook_check(&settings->webhook, err);
}

static int open_all(struct listeners *listeners, const struct listener_settings *settings, struct error *err)
{
    struct gate *gate = &listeners->gate;
    struct tls_files tls = {.certificate = settings->tls_cert, .key = settings->tls_key};
    if (settings->webhook.listen && webhook_start(&settings->webhook, gate->service, err) < 0)
        return -1;
    if (settings->status_listen) {
        gate->reviewer = gate->service->kube ? reviewer_create(gate->service->kube) : NULL;
        listeners->status =
            http_start(&(struct http_settings){settings->status_listen, status_limits, tls, route_status, gate}, err);
        if (!listeners->status)
            return -1;
        log_info("listening for status", "address", http_bound_address(listeners->status));
    }
    /* The verbs have mutual TLS or none. */
    tls.client_authority = settings->client_ca;
    tls.certificate = settings->client_ca ? tls.certificate : NULL;
    listeners->verbs = http_start(&(struct http_settings){settings->listen, verb_limits, tls, route_verbs, gate}, err);
    return listeners->verbs ? 0 : -1;
}

struct listeners *listeners_start(const struct listener_settings *settings, struct service *service, struct error *err)
{
    struct listeners *listeners = NEW(struct listeners);
    listeners->gate =
        (struct gate){.service = service, .mutual_tls = settings->client_ca, .reporting = PTHREAD_MUTEX_INITIALIZER};
    if (open_all(listeners, settings, err) < 0) {
        listeners_stop(listeners);
        return NULL;
    }
    service->address = http_bound_address(listeners->verbs);
    log_info("listening", "address", service->address, "version", GPUPACK_VERSION);
    return listeners;
}

void listeners_stop(struct listeners *listeners)
{
    http_stop(listeners->verbs);
    http_stop(listeners->status);
    webhook_stop(listeners->gate.service->webhook);
    reviewer_destroy(listeners->gate.reviewer);
    free(listeners);
}
