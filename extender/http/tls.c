#include "extender/http/tls.h"

#include <gnutls/x509.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/threads.h"

enum {
    MAX_PEM_BYTES = MIB
};

struct tls_keys {
    gnutls_certificate_credentials_t credentials;
    atomic_size_t users;
};

void tls_release(struct tls_keys *keys)
{
    if (!keys || --keys->users)
        return;
    gnutls_certificate_free_credentials(keys->credentials);
    free(keys);
}

void tls_hold(struct tls_held *held, const char *certificate_pem, const char *key_pem)
{
    LOCK_MUTEX(&held->lock);
    held->certificate.length = held->key.length = 0;
    buffer_add_text(&held->certificate, certificate_pem);
    buffer_add_text(&held->key, key_pem);
}

static int read_pair(const struct tls_files *files, struct buffer *certificate, struct buffer *key, struct error *err)
{
    struct tls_held *held = files->held;
    if (!held)
        return buffer_add_file(certificate, files->certificate, MAX_PEM_BYTES, err) < 0
                   ? -1
                   : buffer_add_file(key, files->key, MAX_PEM_BYTES, err);
    LOCK_MUTEX(&held->lock);
    if (held->certificate.length) {
        buffer_add_text(certificate, held->certificate.data);
        buffer_add_text(key, held->key.data);
    }
    return certificate->data ? 0 : error_set(err, "%s is not made yet", files->certificate);
}

static int fill_keys(struct tls_keys *keys, const struct tls_files *files, gnutls_datum_t certificate,
                     gnutls_datum_t key, gnutls_datum_t authority, struct error *err)
{
    int code = gnutls_certificate_allocate_credentials(&keys->credentials);
    if (code >= 0)
        code = gnutls_certificate_set_x509_key_mem(keys->credentials, &certificate, &key, GNUTLS_X509_FMT_PEM);
    if (code < 0)
        return error_set(err, "%s and %s: %s", files->certificate, files->key, gnutls_strerror(code));
    if (files->client_authority &&
        gnutls_certificate_set_x509_trust_mem(keys->credentials, &authority, GNUTLS_X509_FMT_PEM) <= 0)
        return error_set(err, "%s: there is no PEM certificate in it", files->client_authority);
    return 0;
}

/* Reading three small files costs less than a handshake, and unlike their dates it cannot miss a change. */
int tls_refresh(struct tls *tls, struct error *err)
{
    const struct tls_files *files = &tls->files;
    AUTO_BUFFER certificate = {0};
    AUTO_BUFFER key = {0};
    AUTO_BUFFER authority = {0};
    if (read_pair(files, &certificate, &key, err) < 0 ||
        (files->client_authority && buffer_add_file(&authority, files->client_authority, MAX_PEM_BYTES, err) < 0))
        return -1;
    uint64_t parts[] = {key_of(certificate.data), key_of(key.data), authority.data ? key_of(authority.data) : 0};
    uint64_t content_key = key_of_bytes(parts, sizeof parts);
    if (content_key == tls->content_key)
        return 0;
    struct tls_keys *keys = NEW(struct tls_keys);
    keys->users = 1;
    if (fill_keys(keys, files, datum_of(&certificate), datum_of(&key), datum_of(&authority), err) < 0) {
        tls_release(keys);
        return -1;
    }
    log_info("certificates read", "certificate", files->certificate);
    tls_release(tls->keys);
    tls->keys = keys;
    tls->content_key = content_key;
    tls->complaint_key = 0;
    return 0;
}

struct tls_keys *tls_prepare(struct tls *tls, gnutls_session_t session)
{
    static gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    struct error err;
    if (tls_refresh(tls, &err) < 0 && tls->keys && key_of(err.text) != tls->complaint_key) {
        tls->complaint_key = key_of(err.text);
        log_warn("keeping the earlier certificates", "error", err.text);
    }
    if (!tls->keys)
        return NULL;
    if (gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->keys->credentials) < 0)
        abort(); /* out of memory */
    if (tls->files.client_authority) {
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
        gnutls_session_set_verify_cert2(session, &purpose, 1, 0);
    }
    tls->keys->users++;
    return tls->keys;
}
