#include "base/base64.h"

#include <gnutls/gnutls.h>
#include <stdlib.h>

static int convert(int (*codec)(const gnutls_datum_t *, gnutls_datum_t *), const void *bytes, size_t length,
                   struct buffer *out)
{
    gnutls_datum_t result;
    if (codec(&(gnutls_datum_t){(unsigned char *)bytes, length}, &result) < 0)
        return -1;
    buffer_add(out, result.data, result.size);
    gnutls_free(result.data);
    return 0;
}

json_t *base64_encode(const char *text)
{
    return base64_encode_bytes(text, strlen(text));
}

json_t *base64_encode_bytes(const void *bytes, size_t length)
{
    AUTO_BUFFER encoded = {0};
    if (convert(gnutls_base64_encode2, bytes, length, &encoded) < 0)
        abort(); /* out of memory */
    return json_string(encoded.data);
}

int base64_decode(const char *encoded, struct buffer *out)
{
    return convert(gnutls_base64_decode2, encoded, strlen(encoded), out);
}
