#include "extender/serve/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/protocol.h"

enum {
    MAX_BODY_BYTES = 256 << 20,
    MAX_CONNECTIONS = 2048,
    IDLE_SECONDS = 120, /* above kube-scheduler's 90, so that it is the one to close */
    CONNECTION_BUFFER_BYTES = 128 << 10,
    THREAD_STACK_BYTES = 1 << 20,
};

struct http_server {
    struct MHD_Daemon *daemon;
    http_handler *handler;
    void *context;
    char address[96];
};

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

void http_fail(struct http_reply *reply, int status, const char *message)
{
    reply->status = status;
    reply->body.length = 0;
    error_reply(message, &reply->body);
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct http_reply *reply)
{
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(reply->body.length, reply->body.data, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, "Content-Type", reply->content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (reply->allow)
        MHD_add_response_header(response, "Allow", reply->allow);
    if (reply->close)
        MHD_add_response_header(response, "Connection", "close");
    enum MHD_Result result = MHD_queue_response(connection, reply->status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload, size_t *upload_size,
                                  void **state)
{
    (void)version;
    struct http_server *server = context;
    struct http_request request = {.method = method, .path = path, .connection = connection};
    struct http_reply reply = {.status = MHD_HTTP_OK, .content_type = "application/json"};
    struct buffer *body = *state;
    if (!body) {
        const char *length = http_header(&request, "Content-Length");
        size_t expected = length ? strtoull(length, NULL, 10) : 0;
        if (expected > MAX_BODY_BYTES) {
            http_fail(&reply, MHD_HTTP_CONTENT_TOO_LARGE, "the body is above the limit of 256 MiB");
            return send_reply(connection, &reply);
        }
        *state = body = NEW(struct buffer);
        buffer_reserve(body, expected);
        return MHD_YES;
    }
    if (*upload_size) {
        if (body->length + *upload_size > MAX_BODY_BYTES)
            return MHD_NO;
        buffer_add(body, upload, *upload_size);
        *upload_size = 0;
        return MHD_YES;
    }
    request.body = (struct span){body->data, body->length};
    server->handler(server->context, &request, &reply);
    return send_reply(connection, &reply);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    (void)context, (void)connection, (void)why;
    if (*state)
        buffer_free(*state);
    free(*state);
    *state = NULL;
}

int http_address_parse(const char *text, struct http_address *out, struct error *err)
{
    const char *colon = strrchr(text, ':');
    char host[64], *end = NULL;
    if (!colon || colon - text >= (ptrdiff_t)sizeof host || strtoul(colon + 1, &end, 10) > UINT16_MAX || *end ||
        end == colon + 1)
        return error_set(err, "expected HOST:PORT, such as 127.0.0.1:8888");
    int bracket = *text == '[' && colon[-1] == ']';
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * bracket, text + bracket);
    struct addrinfo hints = {.ai_family = bracket ? AF_INET6 : AF_INET, .ai_flags = AI_PASSIVE}, *found;
    int code = getaddrinfo(*host ? host : NULL, colon + 1, &hints, &found);
    if (code)
        return error_set(err, "%s", gai_strerror(code));
    *out = (struct http_address){.text = text, .length = found->ai_addrlen};
    memcpy(&out->any, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    out->loopback =
        bracket ? IN6_IS_ADDR_LOOPBACK(&out->v6.sin6_addr) : ntohl(out->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return 0;
}

/* Returns the socket, and the address with its real port. */
static int open_listener(struct http_address address, char *bound, size_t bound_size, struct error *err)
{
    int on = 1, socket_fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (socket_fd >= 0 && setsockopt(socket_fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(socket_fd, &address.any, address.length) == 0 && listen(socket_fd, SOMAXCONN) == 0 &&
        getsockname(socket_fd, &address.any, &address.length) == 0) {
        snprintf(bound, bound_size, "%.*s:%d", (int)(strrchr(address.text, ':') - address.text), address.text,
                 ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port));
        return socket_fd;
    }
    error_format(err, "%s", strerror(errno));
    if (socket_fd >= 0)
        close(socket_fd);
    return -1;
}

struct http_server *http_start(struct http_address address, http_handler *handler, void *context, struct error *err)
{
    struct http_server *server = NEW(struct http_server);
    *server = (struct http_server){.handler = handler, .context = context};
    int socket_fd = open_listener(address, server->address, sizeof server->address, err);
    if (socket_fd >= 0) {
        struct MHD_OptionItem options[] = {
            {MHD_OPTION_LISTEN_SOCKET, socket_fd, NULL},
            {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL},
            {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
            {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BUFFER_BYTES, NULL},
            {MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES, NULL},
            {MHD_OPTION_END, 0, NULL},
        };
        server->daemon = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0,
                                          NULL, NULL, on_request, server, MHD_OPTION_NOTIFY_COMPLETED, on_completed,
                                          NULL, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
        if (server->daemon)
            return server;
        error_format(err, "the HTTP server did not start");
    }
    error_format_context(err, "cannot listen on %s", address.text);
    free(server);
    return NULL;
}

const char *http_bound_address(const struct http_server *server)
{
    return server->address;
}

void http_stop(struct http_server *server)
{
    MHD_stop_daemon(server->daemon);
    free(server);
}
