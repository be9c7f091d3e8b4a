#include "api/kube/transport.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "api/kube/memory_file.h"
#include "base/json/tree.h"

enum {
    MAX_REPLY_BYTES = 1024 * MIB, /* a page of 500 objects, each as large as etcd allows */
    CONNECT_TIMEOUT_MS = 10000,
    UPLOAD_BUFFER_BYTES = 16384, /* the least that libcurl takes; each pooled connection keeps one */
    KEEP_ALIVE_IDLE_S = 15,
    KEEP_ALIVE_INTERVAL_S = 3,
};

struct kube_connection {
    const struct kube_server *server;
    struct kube_login login;
    uint64_t set_up_for; /* the login generation that all below uses; 0 while closed */
    CURL *easy;
    CURLM *multi;
    curl_socket_t socket; /* that the last exchange left open */
    struct curl_slist *headers, *patch_headers, *apply_headers, *connect_to;
    struct memory_file authority, certificate, key;
    char fault[CURL_ERROR_SIZE];
};

struct transfer {
    struct kube_connection *connection;
    struct kube_exchange *exchange;
    struct error *err;
    bool sent;    /* whether any of the request may have left */
    bool gave_up; /* we ended it, and err says why */
};

static void disconnect(struct kube_connection *connection)
{
    curl_easy_cleanup(connection->easy);
    curl_multi_cleanup(connection->multi);
    curl_slist_free_all(connection->headers);
    curl_slist_free_all(connection->patch_headers);
    curl_slist_free_all(connection->apply_headers);
    curl_slist_free_all(connection->connect_to);
    memory_file_close(&connection->authority);
    memory_file_close(&connection->certificate);
    memory_file_close(&connection->key);
    *connection = (struct kube_connection){.server = connection->server, .login = connection->login};
}

struct kube_connection *kube_connection_create(const struct kube_server *server)
{
    struct kube_connection *connection = NEW(struct kube_connection);
    connection->server = server;
    return connection;
}

void kube_connection_destroy(struct kube_connection *connection)
{
    disconnect(connection);
    json_decref(connection->login.fields);
    free(connection);
}

static int status_of(const struct kube_connection *connection)
{
    long status = 0;
    curl_easy_getinfo(connection->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static void give_up(struct transfer *transfer, const char *cause)
{
    transfer->gave_up = true;
    error_format(transfer->err, "%s", cause);
}

/* When a reused connection dies with no reply, libcurl quietly sends the request again on a new one. */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the signature
static int before_sending(void *argument, char *peer_ip, char *own_ip, int peer_port, int own_port)
{
    (void)peer_ip, (void)own_ip, (void)peer_port, (void)own_port;
    struct transfer *transfer = argument;
    if (transfer->sent && strcmp(transfer->exchange->method, "GET") != 0) {
        give_up(transfer, "the connection closed before the reply");
        return CURL_PREREQFUNC_ABORT;
    }
    transfer->sent = true;
    return CURL_PREREQFUNC_OK;
}

static size_t receive(char *bytes, size_t size, size_t count, void *argument)
{
    struct transfer *transfer = argument;
    struct kube_exchange *exchange = transfer->exchange;
    size_t length = size * count;
    if (exchange->stream && kube_status_ok(status_of(transfer->connection)))
        transfer->gave_up = exchange->stream(exchange->context, (struct span){bytes, length}, transfer->err) < 0;
    else if (exchange->reply.length + length > MAX_REPLY_BYTES)
        give_up(transfer, "the reply is larger than 1 GiB");
    else
        buffer_add(&exchange->reply, bytes, length);
    return transfer->gave_up ? 0 : length;
}

/* Adds the prefix and the value as one line, unless the value is NULL or empty. */
static struct curl_slist *add_line(struct curl_slist *list, const char *prefix, const char *value)
{
    if (!value || !*value)
        return list;
    AUTO_BUFFER line = {0};
    buffer_printf(&line, "%s%s", prefix, value);
    return must(curl_slist_append(list, line.data));
}

static struct curl_slist *make_headers(const struct kube_connection *connection, const char *content_type)
{
    struct curl_slist *headers = must(curl_slist_append(NULL, "Expect:")); /* saves a round trip for large bodies */
    headers = add_line(headers, "Accept: ", "application/json");
    headers = add_line(headers, "Content-Type: ", content_type);
    headers = add_line(headers, "Host: ", connection->server->config.real_host);
    return add_line(headers, "Authorization: Bearer ", tree_text(connection->login.fields, "token"));
}

static int set_pem(CURL *easy, CURLoption option, struct kube_pem pem, struct memory_file *file, struct error *err)
{
    if (pem.text && memory_file_open(file, pem.text, err) < 0)
        return -1;
    if (pem.text || pem.path)
        curl_easy_setopt(easy, option, pem.text ? file->path : pem.path);
    return 0;
}

static int set_up_tls(struct kube_connection *connection, struct error *err)
{
    const struct kube_config *config = &connection->server->config;
    CURL *easy = connection->easy;
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, config->skip_verification ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, config->skip_verification ? 0L : 2L);
    /* Otherwise libcurl would trust the system's authorities as well as the cluster's. */
    if (config->authority.path || config->authority.text || config->skip_verification) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    struct kube_pem certificate = config->certificate, key = config->key;
    if (*tree_text(connection->login.fields, "clientKeyData")) {
        certificate.text = tree_text(connection->login.fields, "clientCertificateData");
        key.text = tree_text(connection->login.fields, "clientKeyData");
    }
    if (set_pem(easy, CURLOPT_CAINFO, config->authority, &connection->authority, err) < 0 ||
        set_pem(easy, CURLOPT_SSLCERT, certificate, &connection->certificate, err) < 0)
        return -1;
    return set_pem(easy, CURLOPT_SSLKEY, key, &connection->key, err);
}

static int set_up(struct kube_connection *connection, struct error *err)
{
    const struct kube_config *config = &connection->server->config;
    disconnect(connection);
    connection->multi = curl_multi_init();
    CURL *easy = connection->easy = curl_easy_init();
    if (!connection->multi || !easy)
        return error_set(err, "libcurl cannot make a handle");
    connection->set_up_for = connection->login.generation;
    connection->socket = CURL_SOCKET_BAD;
    connection->headers = make_headers(connection, "application/json");
    connection->patch_headers = make_headers(connection, "application/merge-patch+json");
    connection->apply_headers = make_headers(connection, "application/apply-patch+yaml");
    connection->connect_to = add_line(NULL, "::", config->real_host);

    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, connection->connect_to);
    curl_easy_setopt(easy, CURLOPT_PROXY, config->proxy_url);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, config->proxy_url ? "" : NULL);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "gpupack");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* giving up does not wait for a slow name lookup */
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEP_ALIVE_IDLE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEP_ALIVE_INTERVAL_S);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, connection->fault);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    if (set_up_tls(connection, err) == 0)
        return 0;
    disconnect(connection);
    return -1;
}

/* libcurl can take a TLS goodbye that waits unread for a sign of life. A write sent after it would be in doubt. */
static bool closed_while_idle(const struct kube_connection *connection)
{
    return connection->socket != CURL_SOCKET_BAD &&
           poll(&(struct pollfd){.fd = connection->socket, .events = POLLIN}, 1, 0) > 0;
}

static int prepare(struct transfer *transfer)
{
    struct kube_connection *connection = transfer->connection;
    const struct kube_exchange *exchange = transfer->exchange;
    struct kube_login *login = &connection->login;
    if (kube_credentials_get(connection->server->credentials, login, exchange->deadline_ms, transfer->err) < 0)
        return -1;
    bool usable = connection->set_up_for == login->generation && !closed_while_idle(connection);
    if (!usable && set_up(connection, transfer->err) < 0)
        return -1;

    CURL *easy = connection->easy;
    AUTO_BUFFER url = {0};
    buffer_add_text(&url, connection->server->config.url);
    buffer_add_text(&url, exchange->path);
    if (curl_easy_setopt(easy, CURLOPT_URL, url.data) != CURLE_OK)
        return error_set(transfer->err, "the path is too long");
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)exchange->body.length);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, exchange->body.start ? exchange->body.start : "");
    if (strcmp(exchange->method, "GET") == 0)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    bool applies = strcmp(exchange->method, KUBE_APPLY) == 0;
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, applies ? "PATCH" : exchange->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER,
                     applies                                  ? connection->apply_headers
                     : strcmp(exchange->method, "PATCH") == 0 ? connection->patch_headers
                                                              : connection->headers);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    return 0;
}

/* Runs the transfer to its end. curl_easy_perform would take up to a second to notice a stop. */
static int drive(struct transfer *transfer)
{
    struct kube_connection *connection = transfer->connection;
    const struct stop *stop = &connection->server->stop;
    for (int running = 1; running;) {
        int64_t left_ms = transfer->exchange->deadline_ms - clock_ms();
        if (stop->raised || left_ms <= 0)
            return error_set(transfer->err, stop->raised ? STOPPING : "timed out");
        const int *cancel_fd = transfer->exchange->cancel_fd;
        struct curl_waitfd ends[] = {{.fd = stop->fd, .events = CURL_WAIT_POLLIN},
                                     {.fd = cancel_fd ? *cancel_fd : -1, .events = CURL_WAIT_POLLIN}};
        CURLMcode fault = curl_multi_perform(connection->multi, &running);
        if (!fault && running)
            fault = curl_multi_poll(connection->multi, ends, cancel_fd ? 2 : 1, left_ms, NULL);
        if (ends[1].revents)
            return error_set(transfer->err, "cancelled");
        if (fault)
            return error_set(transfer->err, "%s", curl_multi_strerror(fault));
    }
    const CURLMsg *done = curl_multi_info_read(connection->multi, &(int){0});
    CURLcode result = done ? done->data.result : CURLE_FAILED_INIT;
    if (transfer->gave_up)
        return -1;
    if (result != CURLE_OK)
        return error_set(transfer->err, "%s", *connection->fault ? connection->fault : curl_easy_strerror(result));
    curl_easy_getinfo(connection->easy, CURLINFO_ACTIVESOCKET, &connection->socket);
    return 0;
}

static void describe_refusal(int status, const struct buffer *reply, struct error *err)
{
    json_auto_t *body = span_parse((struct span){reply->data, reply->length}, err);
    const char *words = *tree_text(body, "message") ? tree_text(body, "message") : reply->data;
    error_format(err, "HTTP %d%s%s", status, reply->length ? ": " : "", reply->length ? words : "");
}

static int attempt(struct kube_connection *connection, struct kube_exchange *exchange, struct error *err)
{
    struct transfer transfer = {.connection = connection, .exchange = exchange, .err = err};
    kube_exchange_free(exchange);
    if (prepare(&transfer) < 0)
        return KUBE_NOT_SENT;
    connection->socket = CURL_SOCKET_BAD;
    curl_multi_add_handle(connection->multi, connection->easy);
    int result = drive(&transfer);
    curl_multi_remove_handle(connection->multi, connection->easy);
    if (result < 0)
        return transfer.sent ? KUBE_NO_REPLY : KUBE_NOT_SENT;

    int status = status_of(connection);
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(connection->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    exchange->retry_after_ms = MIN(MAX(retry_after_s, 0), INT32_MAX) * 1000;
    if (!kube_status_ok(status))
        describe_refusal(status, &exchange->reply, err);
    if (status == 401)
        kube_credentials_reject(connection->server->credentials, &connection->login);
    return status;
}

int kube_exchange(struct kube_connection *connection, struct kube_exchange *exchange, struct error *err)
{
    int status = attempt(connection, exchange, err);
    return status == 401 ? attempt(connection, exchange, err) : status;
}

void kube_exchange_free(struct kube_exchange *exchange)
{
    buffer_free(&exchange->reply);
    exchange->retry_after_ms = 0;
}
