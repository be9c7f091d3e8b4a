/* extender/serve/http.h: an HTTP listener. Each connection has a thread, so a handler may block. */
#pragma once
#include <netinet/in.h>

#include "api/base/buffer.h"
#include "api/json/scan.h"

struct http_request {
    const char *method, *path;
    struct span body;
    struct MHD_Connection *connection;
};

/* Starts as 200 and JSON. */
struct http_reply {
    int status;
    const char *content_type;
    const char *allow; /* for a 405 */
    bool close;        /* ends the connection */
    struct buffer body;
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

struct http_server;
struct http_server *http_start(struct http_address address, http_handler *handler, void *context, struct error *err);
const char *http_bound_address(const struct http_server *server);
/* Waits for running handlers. */
void http_stop(struct http_server *server);

/* NULL if absent. */
const char *http_header(const struct http_request *request, const char *name);
/* Replaces the reply with {"Error": message}. */
void http_fail(struct http_reply *reply, int status, const char *message);
