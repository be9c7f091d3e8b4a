/* The parts of HTTP that pollers use: queries, gzip and entity tags. */
#include <inttypes.h>
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>

#include "extender/http/http.h"

enum {
    BLOCK_BYTES = 1 << 20, /* sent at a time; smaller blocks slowed a large reply */
};

struct query_reading {
    const struct http_parameter *parameters;
    size_t count;
    struct error *err;
    int result;
};

static int take_parameter(const struct query_reading *reading, struct span name, struct span value)
{
    if (memchr(name.start, '\0', name.length) || (value.length && memchr(value.start, '\0', value.length)))
        return error_set(reading->err, "a parameter holds a NUL byte");
    for (size_t i = 0; i < reading->count; i++) {
        const struct http_parameter *parameter = &reading->parameters[i];
        if (strcmp(parameter->name, name.start) != 0)
            continue;
        if (!value.start)
            return error_set(reading->err, "parameter \"%s\" needs a value", parameter->name);
        if (*parameter->value)
            return error_set(reading->err, "parameter \"%s\" is given twice", parameter->name);
        *parameter->value = value.length ? value.start : NULL;
        return 0;
    }
    return error_set(reading->err, "unknown parameter \"%.64s\"", name.start);
}

static enum MHD_Result on_parameter(void *context, enum MHD_ValueKind kind, const char *name, size_t name_length,
                                    const char *value, size_t value_length)
{
    (void)kind;
    struct query_reading *reading = context;
    reading->result = take_parameter(reading, (struct span){name, name_length}, (struct span){value, value_length});
    return reading->result < 0 ? MHD_NO : MHD_YES;
}

int http_read_query(const struct http_request *request, const struct http_parameter *parameters, size_t count,
                    struct error *err)
{
    struct query_reading reading = {parameters, count, err, 0};
    MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, on_parameter, &reading);
    return reading.result;
}

bool http_accepts_gzip(const struct http_request *request)
{
    const char *header = http_header(request, "Accept-Encoding");
    const char *gzip = header ? strcasestr(header, "gzip") : NULL;
    const char *weight = gzip ? memchr(gzip, '=', strcspn(gzip, ",")) : NULL;
    return gzip && (!weight || strtod(weight + 1, NULL) > 0);
}

/* A response that is queued only once is read in order. */
static ssize_t read_pieces(void *pieces, uint64_t position, char *out, size_t room)
{
    (void)position;
    return (ssize_t)pieces_read(pieces, out, room);
}

static void release_pieces(void *pieces)
{
    pieces_destroy(pieces);
}

struct MHD_Response *http_pieces_response(struct MHD_Connection *connection, struct http_reply *reply)
{
    struct pieces *pieces = reply->pieces;
    /* Weak, since the plain and the gzipped text share it. */
    char tag[32];
    snprintf(tag, sizeof tag, "W/\"%016" PRIx64 "\"", pieces->fingerprint);
    const char *known = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "If-None-Match");
    /* libmicrohttpd leaves out the body of a 304, and keeps its length as the standard asks. */
    if (known && (strstr(known, tag + strlen("W/")) || strcmp(known, "*") == 0))
        reply->status = MHD_HTTP_NOT_MODIFIED;

    /* Not an iovec response: libmicrohttpd copies that list into the connection's fixed buffer, and aborts the process
     * if it does not fit. */
    struct MHD_Response *response = must(MHD_create_response_from_callback(
        pieces->bytes, MIN(pieces->bytes, BLOCK_BYTES), read_pieces, pieces, release_pieces));
    MHD_add_response_header(response, "ETag", tag);
    MHD_add_response_header(response, "Cache-Control", "private, no-cache");
    MHD_add_response_header(response, "Vary", "Accept-Encoding, Authorization");
    if (pieces->gzip)
        MHD_add_response_header(response, "Content-Encoding", "gzip");
    return response;
}
