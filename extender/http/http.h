/* extender/http/http.h: an HTTP listener. Each connection has a thread, so a handler may block. */
#pragma once
#include <netinet/in.h>

#include "base/buffer.h"
#include "base/json/scan.h"
#include "base/pieces.h"
#include "extender/http/tls.h"

struct http_request {
    const char *method, *path;
    struct span body;
    struct MHD_Connection *connection;
    bool may_see_pods; /* their names, namespaces and UIDs; false until a route says otherwise */
    bool waited;       /* for this replica to lead; set by a route */
};

/* Starts as 200 and JSON. */
struct http_reply {
    int status;
    const char *content_type;
    const char *allow; /* for a 405 */
    bool close;        /* ends the connection */
    struct buffer body;
    struct pieces *pieces;       /* in place of the body; is sent with an ETag, and then destroyed */
    const char *security_policy; /* for a web page */
};

typedef void http_handler(void *context, const struct http_request *request, struct http_reply *reply);

struct http_address {
    const char *text; /* borrowed */
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t length;
    bool loopback;
};

/* Reads HOST:PORT. Port 0 means any free one. */
int http_address_parse(const char *text, struct http_address *out, struct error *err);

struct http_limits {
    size_t body_bytes;
    size_t buffered_bytes; /* all large bodies and replies together */
    size_t connections;
    int64_t idle_ms;
    bool trusts_callers; /* so a connection that has made a request is never closed to make room */
};

struct http_settings {
    const char *address; /* HOST:PORT */
    struct http_limits limits;
    struct tls_files tls; /* zeroed for plain HTTP */
    http_handler *handler;
    void *context;
};

struct http_server;
struct http_server *http_start(const struct http_settings *settings, struct error *err);
const char *http_bound_address(const struct http_server *server);
/* Waits for running handlers. Accepts NULL. */
void http_stop(struct http_server *server);

/* NULL if absent. */
const char *http_header(const struct http_request *request, const char *name);
/* Replaces the reply with {"Error": message}. */
void http_fail(struct http_reply *reply, int status, const char *message);

/* For pollers (polling.c). */
struct http_parameter {
    const char *name;
    const char **value; /* starts as NULL, and stays so if it is left out or empty */
};
/* Fails on any other parameter. The values last as long as the request. */
int http_read_query(const struct http_request *request, const struct http_parameter *parameters, size_t count,
                    struct error *err);
bool http_accepts_gzip(const struct http_request *request);
/* Takes over the reply's pieces, and makes its status 304 if the caller already has that text. */
struct MHD_Response *http_pieces_response(struct MHD_Connection *connection, struct http_reply *reply);
