#include "api/kube/client.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/kube/transport.h"
#include "base/json/tree.h"
#include "base/threads.h"

struct kube_client {
    struct kube_server server;
    pthread_mutex_t lock; /* guards the stack */
    pthread_cond_t returned;
    /* A stack, so that a few calls at a time keep using the few connections that are already open. */
    struct kube_connection **idle;
    int idle_count;
};

struct kube_client *kube_client_create(const char *kubeconfig_path, int max_calls, struct error *err)
{
    CURLcode fault = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (fault)
        return error_null(err, "libcurl: %s", curl_easy_strerror(fault));
    struct kube_client *client = NEW(struct kube_client);
    *client = (struct kube_client){.lock = PTHREAD_MUTEX_INITIALIZER, .returned = PTHREAD_COND_INITIALIZER};
    struct kube_server *server = &client->server;
    server->credentials = kube_credentials_create(&server->config, &server->stop);
    client->idle = new_array(max_calls, sizeof *client->idle);
    while (client->idle_count < max_calls)
        client->idle[client->idle_count++] = kube_connection_create(server);

    server->stop.fd = eventfd(0, EFD_CLOEXEC);
    if (server->stop.fd < 0)
        error_format(err, "eventfd: %s", strerror(errno));
    else if (kube_config_load(kubeconfig_path, &server->config, err) == 0)
        return client;
    kube_client_destroy(client);
    return NULL;
}

void kube_client_stop(struct kube_client *client)
{
    LOCK_MUTEX(&client->lock);
    client->server.stop.raised = true;
    eventfd_write(client->server.stop.fd, 1);
    pthread_cond_broadcast(&client->returned);
}

void kube_client_destroy(struct kube_client *client)
{
    if (!client)
        return;
    kube_client_stop(client);
    for (int i = 0; i < client->idle_count; i++)
        kube_connection_destroy(client->idle[i]);
    free(client->idle);
    kube_credentials_destroy(client->server.credentials);
    kube_config_free(&client->server.config);
    close(client->server.stop.fd);
    free(client);
    curl_global_cleanup();
}

bool kube_client_sleep(const struct kube_client *client, int64_t wait_ms)
{
    return stop_sleep(&client->server.stop, wait_ms);
}

const struct kube_server *kube_client_server(const struct kube_client *client)
{
    return &client->server;
}

const char *kube_client_namespace(const struct kube_client *client)
{
    return client->server.config.namespace;
}

static struct kube_connection *take_turn(struct kube_client *client, int64_t deadline_ms, struct error *err)
{
    const struct stop *stop = &client->server.stop;
    LOCK_MUTEX(&client->lock);
    for (bool in_time = true; in_time && !client->idle_count && !stop->raised;)
        in_time = clock_wait(&client->returned, &client->lock, deadline_ms);
    if (!client->idle_count || stop->raised)
        return error_null(err, stop->raised ? STOPPING : "timed out behind other calls to the API server");
    return client->idle[--client->idle_count];
}

static int exchange_in_turn(struct kube_client *client, struct kube_exchange *exchange, struct error *err)
{
    struct kube_connection *connection = take_turn(client, exchange->deadline_ms, err);
    if (!connection)
        return KUBE_NOT_SENT;
    int status = kube_exchange(connection, exchange, err);
    LOCK_MUTEX(&client->lock);
    client->idle[client->idle_count++] = connection;
    pthread_cond_signal(&client->returned);
    return status;
}

/* A 429 without Retry-After is an answer, such as an eviction that a disruption budget forbids. */
static bool wait_as_asked(const struct kube_client *client, const struct kube_exchange *exchange)
{
    return exchange->retry_after_ms && clock_ms() + exchange->retry_after_ms < exchange->deadline_ms &&
           stop_sleep(&client->server.stop, exchange->retry_after_ms);
}

int kube_call(struct kube_client *client, const struct kube_call *call, json_t **reply, struct error *err)
{
    return kube_call_on(client, NULL, call, reply, err);
}

int kube_call_on(struct kube_client *client, struct kube_connection *own, const struct kube_call *call, json_t **reply,
                 struct error *err)
{
    AUTO_BUFFER body = {0};
    if (call->body)
        tree_write(call->body, &body);
    AUTO_EXCHANGE exchange = {.method = call->method,
                              .path = call->path,
                              .body = {body.data, body.length},
                              .deadline_ms = clock_ms() + call->timeout_ms};
    int status;
    do
        status = own ? kube_exchange(own, &exchange, err) : exchange_in_turn(client, &exchange, err);
    while (status == 429 && wait_as_asked(client, &exchange));

    if (!reply)
        return status;
    *reply = kube_status_ok(status) ? span_parse((struct span){exchange.reply.data, exchange.reply.length}, err) : NULL;
    if (*reply || !kube_status_ok(status))
        return status;
    error_format_context(err, "the reply is not JSON");
    return KUBE_NO_REPLY;
}

char *kube_pod_path(const char *namespace, const char *name, const char *suffix)
{
    struct buffer path = {0};
    buffer_add_url_part(&path, "/api/v1/namespaces/", namespace);
    buffer_add_url_part(&path, "/pods/", name);
    buffer_add_text(&path, suffix ? suffix : "");
    return path.data;
}
