/* extender/webhook/webhook.h: the admission webhook's listener, and what its two controllers keep. It answers whether
 * or not this replica leads. */
#pragma once
#include "api/admission/mutate.h"
#include "extender/service.h"
#include "extender/webhook/certificate.h"

/* As the options give them; NULL if absent. */
struct webhook_settings {
    const char *listen, *configuration;
    const char *secret;                  /* NAMESPACE/NAME */
    struct admission_settings admission; /* own_namespace is taken from the Secret's */
};

/* For a usage error. It opens nothing. */
int webhook_check(const struct webhook_settings *settings, struct error *err);

enum authority_age {
    NEWER,
    OLDER,
    AGES,
};

/* trust.c keeps the webhook's certificate one that the API server trusts. Only trust_step() uses this. */
struct trust {
    struct identity authorities[AGES];
    uint64_t served_key;    /* of the authority and the hosts that the certificate in use was made from */
    uint64_t complaint_key; /* of the last error, so that it is logged once */
    int64_t due_ms;
};

/* routing.c decides whether gpupack takes the GPU pods that did not ask for it. */
struct routing {
    atomic_uint dra, logged; /* enum obstacle: what the last look for a DRA driver found, and the last one logged */
    int64_t due_ms;
};

struct webhook {
    struct service *service;
    struct admission_settings admission;
    const char *configuration, *secret_name;
    struct buffer namespace, configuration_path, secret_path;
    struct tls_held certificate;
    struct http_server *server;
    struct trust trust;
    struct routing routing;
    _Atomic time_t changed_s; /* when it started, or last changed where it sends pods */
    pthread_mutex_t reading;  /* a holder from the API server */
};

/* Sets service->webhook, and service->webhook_untrusted until the API server would accept this replica's certificate.
 * Call before the controllers start, and call webhook_stop() even if it fails. */
int webhook_start(const struct webhook_settings *settings, struct service *service, struct error *err);
/* Waits for running requests. Call once the controllers have stopped. Accepts NULL. */
void webhook_stop(struct webhook *webhook);

/* True only while gpupack knows that it could place pods on every GPU in the cluster. Makes no API call, but takes the
 * service's lock. */
bool routing_takes_plain_pods(struct webhook *webhook);
/* Whether pods that ask for nvidia.com/gpu can get it through DRA, and so only from the default scheduler. */
bool routing_dra_serves_plain_pods(const struct webhook *webhook);
