/* extender/webhook/webhook.h: the admission webhook's listener. It needs neither the ledger nor the lead. */
#pragma once
#include "api/admission/mutate.h"
#include "extender/service.h"

/* As the options give them; NULL if absent. */
struct webhook_settings {
    const char *listen, *configuration;
    const char *secret;                  /* NAMESPACE/NAME */
    struct admission_settings admission; /* own_namespace is taken from the Secret's */
};

/* For a usage error. It opens nothing. */
int webhook_check(const struct webhook_settings *settings, struct error *err);

struct webhook;
/* Sets service->webhook_untrusted, until the API server would accept this replica's certificate. */
struct webhook *webhook_start(const struct webhook_settings *settings, struct service *service, struct error *err);
/* Stops the service's client too, and waits for running requests. Accepts NULL. */
void webhook_stop(struct webhook *webhook);
