/* api/kube/credentials.h: the token or certificate to use now, renewed when it expires or is rejected.
 * Safe to use from any number of threads. */
#pragma once
#include "api/kube/config.h"
#include "api/kube/stop.h"

struct kube_credentials;

/* Both arguments must outlive it. Raise `stop` before destroying it, to end a running plugin. */
struct kube_credentials *kube_credentials_create(const struct kube_config *config, const struct stop *stop);
void kube_credentials_destroy(struct kube_credentials *credentials);

/* One user's own copy of the login. Start with a zeroed one. */
struct kube_login {
    json_t *fields;      /* as in an ExecCredential's status; the user frees them */
    uint64_t generation; /* changes when the content does, and after a rejection */
};

/* Brings the copy up to date. On failure it is left as it was. */
int kube_credentials_get(struct kube_credentials *credentials, struct kube_login *login, int64_t deadline_ms,
                         struct error *err);

/* Tells of a 401, so that the next login is fetched afresh. */
void kube_credentials_reject(struct kube_credentials *credentials, const struct kube_login *login);
