/* api/kube/transport.h: one kept-alive connection to the API server, on libcurl. For use inside api/kube only. */
#pragma once
#include "api/kube/client.h"
#include "api/kube/credentials.h"
#include "base/buffer.h"
#include "base/json/scan.h"

/* What a client's connections share. */
struct kube_server {
    struct kube_config config;
    struct kube_credentials *credentials;
    struct stop stop;
};
const struct kube_server *kube_client_server(const struct kube_client *client);

/* For one thread at a time. It connects when first used, and again whenever it must. */
struct kube_connection;
struct kube_connection *kube_connection_create(const struct kube_server *server);
void kube_connection_destroy(struct kube_connection *connection);

/* kube_call() on a connection of the caller's own, with no wait for a turn; or, given NULL, on a shared one. */
int kube_call_on(struct kube_client *client, struct kube_connection *own, const struct kube_call *call, json_t **reply,
                 struct error *err);

struct kube_exchange {
    const char *method, *path;
    struct span body;
    int64_t deadline_ms;
    /* If set, takes the body of a 2xx piece by piece, in place of `reply`. To break off, it sets err and returns -1. */
    int (*stream)(void *context, struct span piece, struct error *err);
    void *context;
    const int *cancel_fd; /* if set, the exchange is broken off once this is readable */

    struct buffer reply;    /* out; the caller frees it */
    int64_t retry_after_ms; /* out; 0 if the server did not say */
};
void kube_exchange_free(struct kube_exchange *exchange);
#define AUTO_EXCHANGE __attribute__((cleanup(kube_exchange_free))) struct kube_exchange

/* Returns a status, and sets err, as kube_call does. It tries once more after a 401, but leaves 429 to the caller. */
int kube_exchange(struct kube_connection *connection, struct kube_exchange *exchange, struct error *err);
