/* extender/webhook/trust.h: keeps the webhook's certificate one that the API server trusts. */
#pragma once
#include <stdatomic.h>

#include "api/kube/client.h"
#include "extender/http/tls.h"

/* All borrowed. */
struct trust_settings {
    struct kube_client *kube;
    const char *configuration; /* the MutatingWebhookConfiguration's name */
    const char *secret_namespace, *secret_name;
    struct tls_held *served; /* gets each new certificate */
    atomic_bool *untrusted;  /* cleared once the first is served */
};

struct trust;
/* Starts a thread, which ends when the client is stopped. */
struct trust *trust_start(const struct trust_settings *settings);
/* Stops the client, if nobody has yet. Accepts NULL. */
void trust_stop(struct trust *trust);
