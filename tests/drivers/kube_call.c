/* kube_call KUBECONFIG MAX_CALLS: starts a call for each line of input, {"method", "path", "timeout_ms", "body"?},
 * and prints a line as each one ends. The end of input stops the client. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/kube/client.h"
#include "base/json/tree.h"

static struct kube_client *client;

static void *make_call(void *argument)
{
    json_auto_t *request = argument, *reply = NULL;
    struct error err = {0};
    struct kube_call call = {.method = tree_text(request, "method"),
                             .path = tree_text(request, "path"),
                             .body = tree_get(request, "body"),
                             .timeout_ms = json_integer_value(tree_get(request, "timeout_ms"))};
    int status = kube_call(client, &call, &reply, &err);
    json_auto_t *result = json_pack("{s:i, s:O?, s:s}", "status", status, "reply", reply, "error", err.text);
    AUTO_BUFFER line = {0};
    tree_write(result, &line);
    puts(line.data);
    fflush(stdout);
    return NULL;
}

int main(int argc, char **argv)
{
    struct error err = {"usage: kube_call KUBECONFIG MAX_CALLS"};
    client = argc == 3 ? kube_client_create(argv[1], strtol(argv[2], NULL, 10), &err) : NULL;
    if (!client) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    pthread_t *threads = NULL;
    size_t count = 0;
    for (json_t *request; (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));)
        pthread_create(APPEND(threads, count), NULL, make_call, request);
    kube_client_stop(client);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    kube_client_destroy(client);
    return 0;
}
