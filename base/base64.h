/* base/base64.h: text to and from base64. */
#pragma once
#include <jansson.h>

#include "base/buffer.h"

/* A JSON string, which the caller owns. */
json_t *base64_encode(const char *text);
json_t *base64_encode_bytes(const void *bytes, size_t length);
/* Adds to the buffer. Returns -1, adding nothing, if it is not base64. */
int base64_decode(const char *encoded, struct buffer *out);
