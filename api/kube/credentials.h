/* api/kube/credentials.h: the token or certificate to use now, renewed when it expires or is rejected.
 * Safe to use from any number of threads. */
#pragma once
#include "api/kube/config.h"
#include "api/kube/stop.h"

struct kube_credentials;

/* Both arguments must outlive it. Raise `stop` before destroying it, to end a running plugin. */
struct kube_credentials *kube_credentials_create(const struct kube_config *config, const struct stop *stop);
void kube_credentials_destroy(struct kube_credentials *credentials);

/* The login, which the caller owns a reference to and must not change; or NULL. It has the fields of an
 * ExecCredential's status. The pointer stays the same until the content changes or the login is rejected. */
json_t *kube_credentials_get(struct kube_credentials *credentials, int64_t deadline_ms, struct error *err);

/* Tells of a 401, so that the next login is fetched afresh. */
void kube_credentials_reject(struct kube_credentials *credentials, const json_t *login);
