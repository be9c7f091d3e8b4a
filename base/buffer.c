#include "base/buffer.h"

#include <curl/curl.h>
#include <errno.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_reserve(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->length + extra + 1;
    if (buffer->data && needed <= buffer->capacity)
        return;
    buffer->capacity = MAX(MAX(needed, 256), 2 * buffer->capacity);
    buffer->data = must(realloc(buffer->data, buffer->capacity));
    buffer->data[buffer->length] = '\0';
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    buffer_add_text(buffer, must(length < 0 ? NULL : text));
    free(text);
}

/* The length of the UTF-8 character that starts with a byte above 127, or 0 if it is not one. */
static size_t wide_character_length(const char *text)
{
    unsigned char lead = *text;
    size_t length = strnlen(text, lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2);
    json_auto_t *valid = json_stringn(text, length);
    return valid ? length : 0;
}

void buffer_add_quoted(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, "\"", 1);
    while (*text) {
        size_t plain = 0;
        while (text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '"' && text[plain] != '\\')
            plain++;
        unsigned char first = *text;
        if (first >= 0x80)
            plain = wide_character_length(text);
        if (plain)
            buffer_add(buffer, text, plain);
        else if (first == '"' || first == '\\')
            buffer_printf(buffer, "\\%c", first);
        else
            buffer_printf(buffer, "\\u%04x", first < 0x80 ? first : 0xfffd);
        text += MAX(plain, 1);
    }
    buffer_add(buffer, "\"", 1);
}

void buffer_add_url_part(struct buffer *url, const char *prefix, const char *text)
{
    char *escaped = must(curl_easy_escape(NULL, text, 0));
    buffer_printf(url, "%s%s", prefix, escaped);
    curl_free(escaped);
}

int buffer_add_file(struct buffer *buffer, const char *path, size_t max_bytes, struct error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_set(err, "%s: %s", path, strerror(errno));
    char block[1 << 14];
    size_t total = 0, length;
    do {
        length = fread(block, 1, sizeof block, file);
        buffer_add(buffer, block, length);
        total += length;
    } while (length == sizeof block && total <= max_bytes);
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause)
        return error_set(err, "%s: %s", path, strerror(cause));
    return total > max_bytes ? error_set(err, "%s: larger than the limit of %zu bytes", path, max_bytes) : 0;
}
