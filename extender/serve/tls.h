/* extender/serve/tls.h: a listener's certificates, which follow their files. */
#pragma once
#include <gnutls/gnutls.h>

#include "api/base/error.h"

/* PEM files. The paths are borrowed. */
struct tls_files {
    const char *certificate, *key;
    const char *client_authority; /* if set, a handshake needs a client certificate that it signed */
};

struct tls;
struct tls *tls_create(const struct tls_files *files, struct error *err);
void tls_destroy(struct tls *tls); /* accepts NULL */

/* Gives a new session what the files now hold or, if that is unusable, the last that was good. For one thread at a
 * time. The caller releases the result when the session has ended. */
struct tls_keys *tls_prepare(struct tls *tls, gnutls_session_t session);
void tls_release(struct tls_keys *keys); /* accepts NULL */
