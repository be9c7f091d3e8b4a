/* extender/listeners.h: the addresses that the service answers on, and who may use each. */
#pragma once
#include "extender/webhook/webhook.h"

/* As the options give them; NULL if absent. */
struct listener_settings {
    const char *listen, *status_listen;
    const char *tls_cert, *tls_key, *client_ca;
    struct webhook_settings webhook;
};

/* For a usage error. It opens nothing. */
int listeners_check(const struct listener_settings *settings, struct error *err);

struct listeners;
/* Logs each address, and sets service->address to that of the verbs. */
struct listeners *listeners_start(const struct listener_settings *settings, struct service *service, struct error *err);
/* Waits for running requests. */
void listeners_stop(struct listeners *listeners);
