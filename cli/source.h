/* cli/source.h: where status and explain get their answers: a server, a cluster or a file. */
#pragma once
#include "api/kube/client.h"
#include "base/buffer.h"
#include "base/options.h"
#include "ledger/ledger.h"
#include "ledger/views.h"

#define DEFAULT_SERVER "http://127.0.0.1:8888"

struct source {
    const char *server, *file, *kubeconfig, *own_namespace, *json; /* the options */
    struct kube_client *kube;                                      /* set for a cluster */
    struct ledger *ledger;                                         /* set for a file, with its objects */
    json_t *nodes, *pods;
};

#define SOURCE_OPTIONS(source)                                                                                         \
    {"server", "URL", &(source).server, "ask the gpupack there (default: " DEFAULT_SERVER ")", 0},                     \
        {"cluster", "FILE", &(source).file, "read a saved cluster (kubectl get nodes,pods -A -o json)", 0},            \
        {"kubeconfig", "FILE", &(source).kubeconfig, "find gpupack in that cluster, as kubectl gpupack does", 0},      \
        {"gpupack-namespace", "NAME", &(source).own_namespace, "where gpupack is installed (default: look in all)",    \
         0},                                                                                                           \
    {                                                                                                                  \
        "json", NULL, &(source).json, "print JSON, as does -o json", 0                                                 \
    }

/* Exits if the options clash. */
int source_open(struct source *source, struct error *err);
int source_open_file(struct source *source, struct policy *policy, struct error *err); /* takes over the policy */
void source_close(struct source *source);
#define AUTO_SOURCE __attribute__((cleanup(source_close))) struct source

/* For a file: whether the pod's selectors and tolerations allow each of the ledger's nodes. The caller frees them. */
bool *source_admitted_nodes(const struct source *source, const json_t *pod);
/* For a server or a cluster: the reply to a GET of gpupack's `path`, which the caller owns; or NULL. */
json_t *source_get(const struct source *source, const char *path, struct error *err);
/* For a cluster: the same from the API server itself. */
json_t *source_get_object(const struct source *source, const char *path, struct error *err);
