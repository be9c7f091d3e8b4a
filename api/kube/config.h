/* api/kube/config.h: where the API server is and how to log in, from a kubeconfig file or the pod's surroundings. */
#pragma once
#include <jansson.h>

#include "base/error.h"

enum {
    KUBE_MAX_CREDENTIAL_BYTES = MIB
};

/* At most one of the two is set. Files are read for each new connection, so they may be rotated. */
struct kube_pem {
    const char *path, *text;
};

struct kube_plugin {
    const char *command, *api_version, *install_hint;
    json_t *arguments;   /* strings, the command first */
    json_t *environment; /* name: value, including KUBERNETES_EXEC_INFO */
};

/* A string that is not set is NULL. */
struct kube_config {
    const char *url;       /* with no final slash, and with any tls-server-name as its host */
    const char *real_host; /* "host:port" to connect to, when that is not the URL's */
    const char *proxy_url; /* "" for none, NULL to follow the environment */
    const char *namespace; /* of the kubeconfig's context */
    bool skip_verification;
    struct kube_pem authority, certificate, key;
    const char *token, *token_path; /* the file wins */
    struct kube_plugin plugin;
    json_t *owned; /* all that the fields above point to */
};

/* Reads the file's current context or, given NULL, the pod's. On failure there is nothing to free. */
int kube_config_load(const char *kubeconfig_path, struct kube_config *config, struct error *err);
void kube_config_free(struct kube_config *config);
