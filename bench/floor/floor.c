/* An extender that does nothing, as the floor under gpupack's times. Usage: gpupack-floor [PORT]
 * Filter passes every node by sending the request back from its node list on, and prioritize scores none. */
#include <arpa/inet.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"

/* kube-scheduler writes the pod first and the names last, and no pod has this key. */
static struct MHD_Response *echo_nodes(struct buffer *body)
{
    char *nodes = memmem(body->data, body->length, ",\"Nodes\":", strlen(",\"Nodes\":"));
    if (!nodes)
        return MHD_create_response_from_buffer(2, "{}", MHD_RESPMEM_PERSISTENT);
    *nodes = '{';
    return MHD_create_response_from_buffer(body->data + body->length - nodes, nodes, MHD_RESPMEM_PERSISTENT);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload, size_t *upload_size,
                                  void **started)
{
    (void)context, (void)method, (void)version;
    struct buffer *body = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!*started) {
        *started = body;
        body->length = 0;
        buffer_reserve(body, 0);
        return MHD_YES;
    }
    if (*upload_size) {
        buffer_add(body, upload, *upload_size);
        *upload_size = 0;
        return MHD_YES;
    }
    struct MHD_Response *response = strcmp(path, "/filter") == 0
                                        ? echo_nodes(body)
                                        : MHD_create_response_from_buffer(2, "[]", MHD_RESPMEM_PERSISTENT);
    MHD_add_response_header(response, "Content-Type", "application/json");
    enum MHD_Result result = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **body,
                          enum MHD_ConnectionNotificationCode event)
{
    (void)context, (void)connection;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *body = NEW(struct buffer);
    } else {
        buffer_free(*body);
        free(*body);
    }
}

int main(int argc, char **argv)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    address.sin_port = htons(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
                         on_request, NULL, MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
                         (size_t)128 << 10, MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL, MHD_OPTION_END);
    if (!daemon)
        return EXIT_FAILURE;
    fprintf(stderr, "{\"msg\":\"listening\",\"address\":\"127.0.0.1:%d\"}\n",
            MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    int signal_number;
    sigwait(&stop, &signal_number);
    MHD_stop_daemon(daemon);
    return EXIT_SUCCESS;
}
