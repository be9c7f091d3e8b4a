#include "extender/webhook/certificate.h"

#include <arpa/inet.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <stdio.h>
#include <stdlib.h>

#include "extender/http/tls.h"

enum {
    BACKDATING_S = 3600, /* for an API server whose clock is behind */
    SERIAL_BYTES = 16,
};

/* An identity as GnuTLS holds it. */
struct pair {
    gnutls_x509_crt_t certificate;
    gnutls_x509_privkey_t key;
};

static struct pair pair_create(void)
{
    struct pair pair;
    if (gnutls_x509_crt_init(&pair.certificate) < 0 || gnutls_x509_privkey_init(&pair.key) < 0)
        abort(); /* out of memory */
    return pair;
}

static void pair_free(struct pair *pair)
{
    gnutls_x509_crt_deinit(pair->certificate);
    gnutls_x509_privkey_deinit(pair->key);
}
#define AUTO_PAIR __attribute__((cleanup(pair_free))) struct pair

/* So that a series of GnuTLS calls can be joined by ||. */
static bool fails(int code, struct error *err)
{
    if (code < 0)
        error_format(err, "%s", gnutls_strerror(code));
    return code < 0;
}

void identity_free(struct identity *identity)
{
    buffer_free(&identity->certificate);
    buffer_free(&identity->key);
    *identity = (struct identity){0};
}

static int pair_import(const struct identity *identity, struct pair *out, struct error *err)
{
    gnutls_datum_t certificate = datum_of(&identity->certificate), key = datum_of(&identity->key);
    if (fails(gnutls_x509_crt_import(out->certificate, &certificate, GNUTLS_X509_FMT_PEM), err))
        return error_wrap(err, "the certificate");
    if (fails(gnutls_x509_privkey_import2(out->key, &key, GNUTLS_X509_FMT_PEM, NULL, 0), err))
        return error_wrap(err, "the key");
    return 0;
}

static void read_dates(const struct pair *pair, struct identity *out)
{
    out->made_at = gnutls_x509_crt_get_activation_time(pair->certificate) + BACKDATING_S;
    out->expires_at = gnutls_x509_crt_get_expiration_time(pair->certificate);
}

/* The serial number goes in the name too, so that no two authorities have the same. */
static int pair_begin(struct pair *pair, const char *role, time_t expires_at, struct error *err)
{
    unsigned char serial[SERIAL_BYTES];
    if (fails(gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial), err))
        return -1;
    serial[0] = 1; /* positive, with no leading zero */
    char name[64];
    snprintf(name, sizeof name, "CN=gpupack %s %02x%02x%02x%02x", role, serial[1], serial[2], serial[3], serial[4]);
    unsigned curve = GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1);
    bool failed = fails(gnutls_x509_privkey_generate(pair->key, GNUTLS_PK_ECDSA, curve, 0), err) ||
                  fails(gnutls_x509_crt_set_key(pair->certificate, pair->key), err) ||
                  fails(gnutls_x509_crt_set_version(pair->certificate, 3), err) ||
                  fails(gnutls_x509_crt_set_serial(pair->certificate, serial, sizeof serial), err) ||
                  fails(gnutls_x509_crt_set_dn(pair->certificate, name, NULL), err) ||
                  fails(gnutls_x509_crt_set_activation_time(pair->certificate, time(NULL) - BACKDATING_S), err) ||
                  fails(gnutls_x509_crt_set_expiration_time(pair->certificate, expires_at), err);
    return failed ? -1 : 0;
}

static int pair_finish(struct pair *pair, const struct pair *signer, struct identity *out, struct error *err)
{
    gnutls_datum_t certificate = {0}, key = {0};
    bool failed =
        fails(gnutls_x509_crt_sign2(pair->certificate, signer->certificate, signer->key, GNUTLS_DIG_SHA256, 0), err) ||
        fails(gnutls_x509_crt_export2(pair->certificate, GNUTLS_X509_FMT_PEM, &certificate), err) ||
        fails(gnutls_x509_privkey_export2(pair->key, GNUTLS_X509_FMT_PEM, &key), err);
    if (!failed) {
        buffer_add(&out->certificate, certificate.data, certificate.size);
        buffer_add(&out->key, key.data, key.size);
        read_dates(pair, out);
    }
    gnutls_free(certificate.data);
    gnutls_free(key.data);
    return failed ? -1 : 0;
}

int authority_make(struct identity *out, struct error *err)
{
    AUTO_PAIR pair = pair_create();
    if (pair_begin(&pair, "authority", time(NULL) + AUTHORITY_LIFE_S, err) < 0 ||
        fails(gnutls_x509_crt_set_basic_constraints(pair.certificate, true, 0), err) ||
        fails(gnutls_x509_crt_set_key_usage(pair.certificate, GNUTLS_KEY_KEY_CERT_SIGN), err) ||
        pair_finish(&pair, &pair, out, err) < 0)
        return error_wrap(err, "making a certificate authority");
    return 0;
}

static int add_host(gnutls_x509_crt_t certificate, const char *host)
{
    struct in6_addr address;
    if (inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1)
        return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS, &address,
                                                    strchr(host, ':') ? sizeof address : sizeof(struct in_addr),
                                                    GNUTLS_FSAN_APPEND);
    return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, host, strlen(host),
                                                GNUTLS_FSAN_APPEND);
}

static int add_hosts(gnutls_x509_crt_t certificate, const char *hosts)
{
    AUTO_BUFFER words = {0};
    buffer_add_text(&words, hosts);
    int code = 0;
    for (char *rest, *host = strtok_r(words.data, " ", &rest); host && code >= 0; host = strtok_r(NULL, " ", &rest))
        code = add_host(certificate, host);
    return code;
}

int authority_sign(const struct identity *authority, const char *hosts, struct identity *out, struct error *err)
{
    AUTO_PAIR signer = pair_create();
    AUTO_PAIR pair = pair_create();
    if (pair_import(authority, &signer, err) < 0 || pair_begin(&pair, "webhook", authority->expires_at, err) < 0 ||
        fails(add_hosts(pair.certificate, hosts), err) ||
        fails(gnutls_x509_crt_set_key_usage(pair.certificate, GNUTLS_KEY_DIGITAL_SIGNATURE), err) ||
        fails(gnutls_x509_crt_set_key_purpose_oid(pair.certificate, GNUTLS_KP_TLS_WWW_SERVER, false), err) ||
        pair_finish(&pair, &signer, out, err) < 0)
        return error_wrap(err, "making a certificate for %.200s", hosts);
    return 0;
}

int authority_read(struct identity *authority, struct error *err)
{
    AUTO_PAIR pair = pair_create();
    unsigned char named[64] = {0}, actual[64] = {0};
    if (pair_import(authority, &pair, err) < 0 ||
        fails(gnutls_x509_crt_get_key_id(pair.certificate, 0, named, &(size_t){sizeof named}), err) ||
        fails(gnutls_x509_privkey_get_key_id(pair.key, 0, actual, &(size_t){sizeof actual}), err))
        return -1;
    if (memcmp(named, actual, sizeof named) != 0)
        return error_set(err, "the key is not the certificate's");
    if (gnutls_x509_crt_get_ca_status(pair.certificate, NULL) != 1)
        return error_set(err, "the certificate is not an authority's");
    read_dates(&pair, authority);
    return 0;
}
