/* base/buffer.h: a growing byte string. A zeroed struct is an empty buffer. */
#pragma once
#include "base/error.h"

struct buffer {
    char *data; /* NULL until something is added, then always NUL-terminated */
    size_t length, capacity;
};

void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_free))) struct buffer

/* Makes room for `extra` more bytes and a NUL. */
void buffer_reserve(struct buffer *buffer, size_t extra);

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    if (!buffer->data || buffer->length + length >= buffer->capacity)
        buffer_reserve(buffer, length);
    memcpy(buffer->data + buffer->length, bytes, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Adds text as a quoted JSON string. Bytes that are not UTF-8, as after a cut, become U+FFFD. */
void buffer_add_quoted(struct buffer *buffer, const char *text);

/* Adds the prefix as it is, then the text escaped for a URL's path or query. */
void buffer_add_url_part(struct buffer *url, const char *prefix, const char *text);

/* Adds a whole file or pipe. The error names the path. */
int buffer_add_file(struct buffer *buffer, const char *path, size_t max_bytes, struct error *err);
