/* extender/webhook/certificate.h: a certificate authority of our own, and the server certificates that it signs. */
#pragma once
#include <time.h>

#include "base/buffer.h"

enum {
    AUTHORITY_LIFE_S = 365 * 24 * 3600
};

/* Both are PEM. Zeroed, it is none. */
struct identity {
    struct buffer certificate, key;
    time_t made_at, expires_at;
};

void identity_free(struct identity *identity);
#define AUTO_IDENTITY __attribute__((cleanup(identity_free))) struct identity

/* Each fills in a zeroed `out`. */
int authority_make(struct identity *out, struct error *err);
/* For these DNS names and IP addresses, split by spaces. It expires with the authority. */
int authority_sign(const struct identity *authority, const char *hosts, struct identity *out, struct error *err);

/* Checks that the two texts are an authority and its key, and fills in the dates. */
int authority_read(struct identity *authority, struct error *err);
