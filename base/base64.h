/* base/base64.h: text to and from base64. Both add to the buffer. */
#pragma once
#include "base/buffer.h"

void base64_encode(const char *text, struct buffer *out);
/* Returns -1, adding nothing, if it is not base64. */
int base64_decode(const char *encoded, struct buffer *out);
