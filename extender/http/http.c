#include "extender/http/http.h"

#include <errno.h>
#include <gnutls/abstract.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/protocol/protocol.h"
#include "base/clock.h"
#include "extender/http/callers.h"

enum {
    MAX_HEADER_BYTES = 32 << 10,
    MAX_PARAMETERS = 100,
    SMALL_BYTES = 64 << 10, /* a body or reply up to this always has room, so binds and probes do */
    REQUEST_MS = 10000,     /* for the first line of a new connection, and then for the rest of each request */
    REPLY_MS = 30000,
    SURPLUS_CONNECTIONS = 64, /* accepted beyond the limit, to be told so */
    /* Half is for reading. The rest holds a copy of the cookies, 64 bytes for each header, cookie and parameter, and
     * the reply's headers. It is cleared after every request, so a larger one would slow each call. */
    CONNECTION_BUFFER_BYTES = 128 << 10,
    THREAD_STACK_BYTES = 1 << 20,
};

struct http_server {
    struct MHD_Daemon *daemon;
    struct http_settings settings;
    struct tls tls; /* has no files for plain HTTP */
    struct callers callers;
    atomic_size_t buffered_bytes;
    char address[96];
};

enum refusal_cause {
    NOT_REFUSED,
    HEADERS_TOO_LARGE,
    TOO_MANY_PARAMETERS,
    BODY_TOO_LARGE,
    BUFFERS_FULL,
    CONNECTIONS_FULL,
};

/* One connection, and the request that is under way on it. */
struct session {
    struct caller caller;
    struct tls_keys *keys;
    bool has_headers;
    enum refusal_cause refusal;
    struct buffer body;
    size_t charged_bytes;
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
        reply->pieces
            ? http_pieces_response(connection, reply)
            : must(MHD_create_response_from_buffer(reply->body.length, reply->body.data, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, "Content-Type", reply->content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (reply->allow)
        MHD_add_response_header(response, "Allow", reply->allow);
    if (reply->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (reply->security_policy)
        MHD_add_response_header(response, "Content-Security-Policy", reply->security_policy);
    if (reply->status == MHD_HTTP_TOO_MANY_REQUESTS)
        MHD_add_response_header(response, "Retry-After", "1");
    if (reply->close)
        MHD_add_response_header(response, "Connection", "close");
    enum MHD_Result result = MHD_queue_response(connection, reply->status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(const struct http_limits *limits, struct MHD_Connection *connection,
                              enum refusal_cause cause)
{
    const struct {
        int status;
        const char *what;
        size_t limit;
        const char *unit;
    } refusals[] = {
        [HEADERS_TOO_LARGE] = {MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are", MAX_HEADER_BYTES >> 10,
                               " KiB"},
        [TOO_MANY_PARAMETERS] = {MHD_HTTP_URI_TOO_LONG, "the query's parameters are", MAX_PARAMETERS, ""},
        [BODY_TOO_LARGE] = {MHD_HTTP_CONTENT_TOO_LARGE, "the body is",
                            limits->body_bytes >> (limits->body_bytes < MIB ? 10 : 20),
                            limits->body_bytes < MIB ? " KiB" : " MiB"},
        [BUFFERS_FULL] = {MHD_HTTP_SERVICE_UNAVAILABLE, "the requests and replies under way are",
                          limits->buffered_bytes / MIB, " MiB"},
        [CONNECTIONS_FULL] = {MHD_HTTP_SERVICE_UNAVAILABLE, "the open connections are", limits->connections, ""},
    };
    struct error err;
    error_format(&err, "%s above the limit of %zu%s", refusals[cause].what, refusals[cause].limit,
                 refusals[cause].unit);
    struct http_reply reply = {.content_type = "application/json", .close = true};
    http_fail(&reply, refusals[cause].status, err.text);
    return send_reply(connection, &reply);
}

/* Sets the session's part of the listener's buffered bytes, or returns false if that would pass the limit. A session
 * that is alone in holding any always succeeds, so that a reply is never refused for its size alone. */
static bool charge(struct http_server *server, struct session *session, size_t bytes)
{
    if (bytes <= SMALL_BYTES)
        bytes = 0;
    size_t held = session->charged_bytes, total = server->buffered_bytes;
    do {
        if (bytes > held && total > held && total - held + bytes > server->settings.limits.buffered_bytes)
            return false;
    } while (held != bytes && !atomic_compare_exchange_weak(&server->buffered_bytes, &total, total - held + bytes));
    session->charged_bytes = bytes;
    return true;
}

static void drop_body(struct http_server *server, struct session *session)
{
    buffer_free(&session->body);
    charge(server, session, 0);
}

static enum refusal_cause make_room(struct http_server *server, struct session *session, size_t body_bytes)
{
    if (body_bytes > server->settings.limits.body_bytes)
        return BODY_TOO_LARGE;
    if (body_bytes > session->charged_bytes && !charge(server, session, body_bytes))
        return BUFFERS_FULL;
    buffer_reserve(&session->body, body_bytes - session->body.length);
    return NOT_REFUSED;
}

static enum refusal_cause take_headers(struct http_server *server, struct session *session,
                                       const struct http_request *request)
{
    if (session->caller.surplus)
        return CONNECTIONS_FULL;
    if (MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
        MAX_HEADER_BYTES)
        return HEADERS_TOO_LARGE;
    const char *length = http_header(request, "Content-Length");
    return make_room(server, session, length ? strtoull(length, NULL, 10) : 0);
}

/* libmicrohttpd cannot answer in the middle of a body, so the rest of a refused one is read and thrown away. */
static void take_piece(struct http_server *server, struct session *session, struct span piece)
{
    if (!session->refusal)
        session->refusal = make_room(server, session, session->body.length + piece.length);
    if (session->refusal)
        drop_body(server, session);
    else
        buffer_add(&session->body, piece.start, piece.length);
}

static enum MHD_Result answer(struct http_server *server, struct session *session, struct http_request *request)
{
    session->caller.deadline_ms = clock_ms() + REPLY_MS;
    session->caller.keeps_place = true;
    struct http_reply reply = {.status = MHD_HTTP_OK, .content_type = "application/json"};
    request->body = (struct span){session->body.data, session->body.length};
    server->settings.handler(server->settings.context, request, &reply);
    size_t reply_bytes = reply.pieces ? reply.pieces->bytes : reply.body.length;
    if (charge(server, session, session->body.length + reply_bytes) || reply_bytes <= SMALL_BYTES)
        return send_reply(request->connection, &reply);
    buffer_free(&reply.body);
    pieces_destroy(reply.pieces);
    return refuse(&server->settings.limits, request->connection, BUFFERS_FULL);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload, size_t *upload_size,
                                  void **state)
{
    (void)version;
    struct http_server *server = context;
    struct session *session = *state;
    struct http_request request = {.method = method, .path = path, .connection = connection};
    if (!session->has_headers) {
        session->has_headers = true;
        if (!session->refusal)
            session->refusal = take_headers(server, session, &request);
        if (!session->refusal)
            return MHD_YES;
    } else if (*upload_size) {
        take_piece(server, session, (struct span){upload, *upload_size});
        *upload_size = 0;
        return MHD_YES;
    }
    return session->refusal ? refuse(&server->settings.limits, connection, session->refusal)
                            : answer(server, session, &request);
}

/* libmicrohttpd hangs up without a reply if the parameters overflow the connection's buffer. It parses them next, from
 * this very text, so ending the text at the question mark leaves room to refuse the request. */
static enum refusal_cause cut_crowded_query(char *uri)
{
    char *query = uri ? strchr(uri, '?') : NULL;
    size_t count = 0;
    for (const char *at = query; at; at = strchr(at + 1, '&'))
        count++;
    if (count <= MAX_PARAMETERS)
        return NOT_REFUSED;
    query[1] = '\0';
    return TOO_MANY_PARAMETERS;
}

/* What it returns is the `state` of the request's other callbacks. */
static void *on_first_line(void *context, const char *uri, struct MHD_Connection *connection)
{
    (void)context;
    struct session *session = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    session->caller.deadline_ms = clock_ms() + REQUEST_MS;
    session->has_headers = false;
    session->refusal = cut_crowded_query((char *)uri);
    return session;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    (void)connection, (void)why;
    struct http_server *server = context;
    struct session *session = *state;
    if (!session)
        return;
    drop_body(server, session);
    session->caller.deadline_ms = clock_ms() + server->settings.limits.idle_ms;
    session->caller.keeps_place = server->settings.limits.trusts_callers;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = context;
    struct session *session = *socket_context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        callers_remove(&server->callers, &session->caller);
        drop_body(server, session);
        tls_release(session->keys);
        free(session);
        return;
    }
    *socket_context = session = NEW(struct session);
    session->caller.socket_fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    session->caller.deadline_ms = clock_ms() + REQUEST_MS;
    callers_add(&server->callers, &session->caller);
    if (server->tls.files.certificate)
        session->keys = tls_prepare(
            &server->tls, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
}

/* libmicrohttpd will not start without a source of certificates, but tls_prepare() replaces it in every session. */
static int no_certificate(gnutls_session_t session, const gnutls_datum_t *authorities, int authority_count,
                          const gnutls_pk_algorithm_t *algorithms, int algorithm_count, gnutls_pcert_st **chain,
                          unsigned *chain_length, gnutls_privkey_t *key)
{
    (void)session, (void)authorities, (void)authority_count, (void)algorithms, (void)algorithm_count;
    *chain = NULL, *chain_length = 0, *key = NULL;
    return -1;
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

static struct MHD_Daemon *start_daemon(struct http_server *server, int socket_fd)
{
    struct MHD_OptionItem tls_options[] = {
        {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, no_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, socket_fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, server->settings.limits.connections + SURPLUS_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BUFFER_BYTES, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_first_line, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, server},
        {MHD_OPTION_END, 0, NULL},
    };
    bool secure = server->tls.files.certificate;
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    return MHD_start_daemon(flags | (secure ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request, server, MHD_OPTION_ARRAY,
                            options, secure ? MHD_OPTION_ARRAY : MHD_OPTION_END, tls_options, MHD_OPTION_END);
}

static int open_server(struct http_server *server, struct error *err)
{
    const struct http_settings *settings = &server->settings;
    struct http_address address;
    if (http_address_parse(settings->address, &address, err) < 0)
        return -1;
    if (settings->tls.certificate && !settings->tls.held && tls_refresh(&server->tls, err) < 0)
        return -1;
    int socket_fd = open_listener(address, server->address, sizeof server->address, err);
    if (socket_fd < 0)
        return -1;
    server->daemon = start_daemon(server, socket_fd);
    return server->daemon ? 0 : error_set(err, "the HTTP server did not start");
}

struct http_server *http_start(const struct http_settings *settings, struct error *err)
{
    struct http_server *server = NEW(struct http_server);
    *server = (struct http_server){.settings = *settings, .tls.files = settings->tls};
    callers_start(&server->callers, settings->limits.connections);
    if (open_server(server, err) == 0)
        return server;
    error_format_context(err, "cannot listen on %s", settings->address);
    http_stop(server);
    return NULL;
}

const char *http_bound_address(const struct http_server *server)
{
    return server->address;
}

void http_stop(struct http_server *server)
{
    if (!server)
        return;
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    callers_stop(&server->callers);
    tls_release(server->tls.keys);
    free(server);
}
