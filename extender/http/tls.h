/* extender/http/tls.h: a listener's certificates, which follow their files. */
#pragma once
#include <gnutls/gnutls.h>
#include <pthread.h>

#include "base/buffer.h"

/* A certificate and key that are never on disk. Handshakes fail while it is empty. */
struct tls_held {
    pthread_mutex_t lock;
    struct buffer certificate, key;
};

/* Replaces both, for the connections that follow. Safe from any thread. */
void tls_hold(struct tls_held *held, const char *certificate_pem, const char *key_pem);

static inline gnutls_datum_t datum_of(const struct buffer *text)
{
    return (gnutls_datum_t){(unsigned char *)text->data, text->length};
}

/* PEM files. The paths are borrowed. */
struct tls_files {
    const char *certificate, *key;
    const char *client_authority; /* if set, a handshake needs a client certificate that it signed */
    struct tls_held *held;        /* if set, stands in for the first two, which then only name it in messages */
};

/* Start from a zeroed one with the files set, and release its keys at the end. */
struct tls {
    struct tls_files files;
    struct tls_keys *keys; /* the last that were good */
    uint64_t content_key, complaint_key;
};

/* Reads the files, and takes new keys from them if they have changed. */
int tls_refresh(struct tls *tls, struct error *err);

/* Gives a new session what the files now hold or, if that is unusable, the last that was good. For one thread at a
 * time. The caller releases the result when the session has ended. */
struct tls_keys *tls_prepare(struct tls *tls, gnutls_session_t session);
void tls_release(struct tls_keys *keys); /* accepts NULL */
