#include "api/kube/config.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/json/tree.h"
#include "base/json/yaml.h"

#define SERVICE_ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"

enum {
    MAX_KUBECONFIG_BYTES = 64 * MIB
};

struct loader {
    struct kube_config *config;
    const char *folder; /* what relative paths start from, with its final slash */
    struct error *err;
};

static json_t *own(struct kube_config *config, json_t *value)
{
    json_array_append_new(config->owned, must(value));
    return value;
}

static const char *own_text(struct kube_config *config, const char *text, size_t length)
{
    return json_string_value(own(config, json_stringn_nocheck(text, length)));
}

static const char *own_joined(struct kube_config *config, const char *first, const char *joint, const char *second)
{
    AUTO_BUFFER text = {0};
    buffer_printf(&text, "%s%s%s", first, joint, second);
    return own_text(config, text.data, text.length);
}

/* Sets *text to NULL if the field is missing or empty. */
static int read_text(struct loader *loader, const json_t *parent, const char *field, const char **text)
{
    const json_t *value = tree_get(parent, field);
    const char *scalar = value ? tree_scalar_text(value) : "";
    if (!scalar)
        return error_set(loader->err, "%s: must be text", field);
    *text = *scalar ? own_text(loader->config, scalar, strlen(scalar)) : NULL;
    return 0;
}

static int read_required(struct loader *loader, const json_t *parent, const char *field, const char **text)
{
    if (read_text(loader, parent, field, text) < 0)
        return -1;
    return *text ? 0 : error_set(loader->err, "%s: missing", field);
}

static int read_list(struct loader *loader, const json_t *parent, const char *field, const json_t **list)
{
    *list = tree_get(parent, field);
    return !*list || json_is_array(*list) ? 0 : error_set(loader->err, "%s: must be a list", field);
}

static const char *resolve(struct loader *loader, const char *path)
{
    return *path == '/' ? path : own_joined(loader->config, loader->folder, "", path);
}

/* Also reads the file, so that a wrong path shows at start. */
static int read_path(struct loader *loader, const json_t *parent, const char *field, const char **path,
                     struct buffer *content)
{
    if (read_text(loader, parent, field, path) < 0)
        return -1;
    if (!*path)
        return 0;
    *path = resolve(loader, *path);
    if (buffer_add_file(content, *path, KUBE_MAX_CREDENTIAL_BYTES, loader->err) < 0)
        return error_wrap(loader->err, "%s", field);
    return 0;
}

/* Reads FIELD-data or, failing that, FIELD. */
static int read_pem(struct loader *loader, const json_t *parent, const char *field, struct kube_pem *pem)
{
    const char *data_field = own_joined(loader->config, field, "-", "data"), *base64;
    AUTO_BUFFER content = {0};
    if (read_text(loader, parent, data_field, &base64) < 0 ||
        (!base64 && read_path(loader, parent, field, &pem->path, &content) < 0))
        return -1;
    if (base64 && base64_decode(base64, &content) < 0)
        return error_set(loader->err, "%s: not base64", data_field);
    if (content.data && !strstr(content.data, "-----BEGIN "))
        return error_set(loader->err, "%s: holds no PEM block", base64 ? data_field : field);
    pem->text = base64 ? own_text(loader->config, content.data, content.length) : NULL;
    return 0;
}

static bool has_pem(struct kube_pem pem)
{
    return pem.path || pem.text;
}

static const char *url_part(struct kube_config *config, CURLU *url, CURLUPart part)
{
    char *text = NULL;
    curl_url_get(url, part, &text, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    const char *owned = text ? own_text(config, text, strlen(text)) : "";
    curl_free(text);
    return owned;
}

static int locate_server(struct loader *loader, CURLU *url, const char *server, const char *tls_name)
{
    struct kube_config *config = loader->config;
    CURLUcode fault = curl_url_set(url, CURLUPART_URL, server, CURLU_DEFAULT_SCHEME);
    if (fault)
        return error_set(loader->err, "server: %s", curl_url_strerror(fault));
    const char *scheme = url_part(config, url, CURLUPART_SCHEME), *host = url_part(config, url, CURLUPART_HOST);
    if (strcmp(scheme, "https") != 0 && strcmp(scheme, "http") != 0)
        return error_set(loader->err, "server: must start with https:// or http://");
    if (*url_part(config, url, CURLUPART_USER) || strpbrk(server, "?#"))
        return error_set(loader->err, "server: must have no user, query or fragment");
    /* As in kubectl, the environment's proxy is not for this machine. */
    if (!config->proxy_url && (!strcmp(host, "localhost") || !strcmp(host, "[::1]") || after_prefix(host, "127.")))
        config->proxy_url = "";
    if (tls_name) {
        config->real_host = own_joined(config, host, ":", url_part(config, url, CURLUPART_PORT));
        fault = curl_url_set(url, CURLUPART_HOST, tls_name, 0);
        if (fault)
            return error_set(loader->err, "tls-server-name: %s", curl_url_strerror(fault));
    }
    const char *whole = url_part(config, url, CURLUPART_URL);
    size_t length = strlen(whole);
    config->url = own_text(config, whole, length - (length && whole[length - 1] == '/'));
    return 0;
}

static int read_cluster(struct loader *loader, const json_t *cluster)
{
    struct kube_config *config = loader->config;
    const char *server, *tls_name;
    if (read_required(loader, cluster, "server", &server) < 0 ||
        read_text(loader, cluster, "tls-server-name", &tls_name) < 0 ||
        read_text(loader, cluster, "proxy-url", &config->proxy_url) < 0 ||
        read_pem(loader, cluster, "certificate-authority", &config->authority) < 0)
        return -1;
    const json_t *skip = tree_get(cluster, "insecure-skip-tls-verify");
    if (skip && !json_is_boolean(skip))
        return error_set(loader->err, "insecure-skip-tls-verify: must be true or false");
    config->skip_verification = json_is_true(skip);
    if (config->skip_verification && has_pem(config->authority))
        return error_set(loader->err, "insecure-skip-tls-verify: cannot be set together with a certificate authority");
    CURLU *url = must(curl_url());
    int result = locate_server(loader, url, server, tls_name);
    curl_url_cleanup(url);
    return result;
}

/* Sets KUBERNETES_EXEC_INFO. */
static int describe_request(struct loader *loader, const json_t *exec, const json_t *cluster)
{
    struct kube_config *config = loader->config;
    json_auto_t *info = must(json_pack("{s:s, s:s, s:{s:b}}", "apiVersion", config->plugin.api_version, "kind",
                                       "ExecCredential", "spec", "interactive", false));
    if (json_is_true(tree_get(exec, "provideClusterInfo"))) {
        json_t *described = own(config, json_deep_copy(cluster));
        const json_t *extension =
            tree_find(tree_get(cluster, "extensions"), "name", "client.authentication.k8s.io/exec");
        json_object_set(described, "config", tree_get(extension, "extension"));
        json_object_del(described, "extensions");
        json_object_del(described, "certificate-authority");
        if (config->authority.path) {
            AUTO_BUFFER pem = {0};
            if (buffer_add_file(&pem, config->authority.path, KUBE_MAX_CREDENTIAL_BYTES, loader->err) < 0)
                return -1;
            json_object_set_new(described, "certificate-authority-data", base64_encode(pem.data));
        }
        json_object_set(tree_get(info, "spec"), "cluster", described);
    }
    json_object_set_new(config->plugin.environment, "KUBERNETES_EXEC_INFO", tree_as_string(info));
    return 0;
}

static int read_plugin_arguments(struct loader *loader, const json_t *exec, json_t *arguments)
{
    const json_t *list;
    if (read_list(loader, exec, "args", &list) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_array_append_new(arguments, json_string(tree_scalar_text(json_array_get(list, i)))) < 0)
            return error_set(loader->err, "args[%zu]: must be text", i);
    return 0;
}

static int read_plugin_environment(struct loader *loader, const json_t *exec, json_t *environment)
{
    const json_t *list;
    if (read_list(loader, exec, "env", &list) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name, *value;
        if (read_required(loader, json_array_get(list, i), "name", &name) < 0 ||
            read_text(loader, json_array_get(list, i), "value", &value) < 0)
            return error_wrap(loader->err, "env[%zu]", i);
        json_object_set_new(environment, name, json_string(value ? value : ""));
    }
    return 0;
}

static int read_plugin(struct loader *loader, const json_t *exec, const json_t *cluster)
{
    struct kube_plugin *plugin = &loader->config->plugin;
    if (read_required(loader, exec, "command", &plugin->command) < 0 ||
        read_required(loader, exec, "apiVersion", &plugin->api_version) < 0 ||
        read_text(loader, exec, "installHint", &plugin->install_hint) < 0)
        return -1;
    if (strcmp(plugin->api_version, "client.authentication.k8s.io/v1") != 0 &&
        strcmp(plugin->api_version, "client.authentication.k8s.io/v1beta1") != 0)
        return error_set(loader->err, "apiVersion: must be client.authentication.k8s.io/v1 or v1beta1");
    if (tree_is(exec, "interactiveMode", "Always"))
        return error_set(loader->err, "interactiveMode: Always is not supported, since gpupack has no terminal");
    if (strchr(plugin->command, '/'))
        plugin->command = resolve(loader, plugin->command);

    plugin->arguments = own(loader->config, json_pack("[o]", json_string_nocheck(plugin->command)));
    plugin->environment = own(loader->config, json_object());
    if (read_plugin_arguments(loader, exec, plugin->arguments) < 0 ||
        read_plugin_environment(loader, exec, plugin->environment) < 0)
        return -1;
    return describe_request(loader, exec, cluster);
}

/* To pass over these would be to act as someone other than the file says. */
static int refuse_unsupported(struct loader *loader, const json_t *user)
{
    static const char *const fields[] = {"auth-provider", "username",  "password",     "as",
                                         "as-uid",        "as-groups", "as-user-extra"};
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        const json_t *value = tree_get(user, fields[i]);
        if (json_string_length(value) || json_array_size(value) || json_object_size(value) || json_is_integer(value))
            return error_set(loader->err,
                             "%s: not supported; log in with a token, a client certificate or an exec plugin",
                             fields[i]);
    }
    return 0;
}

static int read_user(struct loader *loader, const json_t *user, const json_t *cluster)
{
    struct kube_config *config = loader->config;
    /* As in kubectl, credentials never travel in the clear. */
    if (!after_prefix(config->url, "https:"))
        return 0;
    AUTO_BUFFER token_file = {0};
    if (refuse_unsupported(loader, user) < 0 || read_text(loader, user, "token", &config->token) < 0 ||
        read_path(loader, user, "tokenFile", &config->token_path, &token_file) < 0 ||
        read_pem(loader, user, "client-certificate", &config->certificate) < 0 ||
        read_pem(loader, user, "client-key", &config->key) < 0)
        return -1;
    if (has_pem(config->certificate) != has_pem(config->key))
        return error_set(loader->err, "client-certificate and client-key: give both or neither");
    const json_t *exec = tree_get(user, "exec");
    bool logged_in = config->token || config->token_path || has_pem(config->certificate);
    return exec && !logged_in && read_plugin(loader, exec, cluster) < 0 ? error_wrap(loader->err, "exec") : 0;
}

/* The cluster, context or user (the `kind`) whose name is in parent's field. */
static int find_named(struct loader *loader, const json_t *root, const char *kind, const json_t *parent,
                      const char *field, const json_t **found)
{
    const char *name, *plural = own_joined(loader->config, kind, "", "s");
    const json_t *list;
    if (read_required(loader, parent, field, &name) < 0 || read_list(loader, root, plural, &list) < 0)
        return -1;
    tree_each_item (entry, list) {
        const char *entry_name = tree_scalar_text(tree_get(entry, "name"));
        if (!entry_name || strcmp(entry_name, name) != 0)
            continue;
        *found = tree_get(entry, kind);
        return !*found || json_is_object(*found) ? 0
                                                 : error_set(loader->err, "%s \"%s\": must be a mapping", kind, name);
    }
    return error_set(loader->err, "%s: \"%s\" is not among the %s", field, name, plural);
}

static int read_current_context(struct loader *loader, const json_t *root)
{
    const json_t *context, *cluster, *user = NULL;
    const char *user_name;
    if (find_named(loader, root, "context", root, "current-context", &context) < 0)
        return -1;
    if (find_named(loader, root, "cluster", context, "cluster", &cluster) < 0 ||
        read_text(loader, context, "namespace", &loader->config->namespace) < 0 ||
        read_text(loader, context, "user", &user_name) < 0 ||
        (user_name && find_named(loader, root, "user", context, "user", &user) < 0))
        return error_wrap(loader->err, "context \"%s\"", tree_text(root, "current-context"));
    if (read_cluster(loader, cluster) < 0)
        return error_wrap(loader->err, "cluster \"%s\"", tree_text(context, "cluster"));
    if (user_name && read_user(loader, user, cluster) < 0)
        return error_wrap(loader->err, "user \"%s\"", user_name);
    return 0;
}

static int load_file(struct loader *loader, const char *path)
{
    AUTO_BUFFER text = {0};
    if (buffer_add_file(&text, path, MAX_KUBECONFIG_BYTES, loader->err) < 0)
        return error_wrap(loader->err, "kubeconfig");
    const char *slash = strrchr(path, '/');
    loader->folder = slash ? own_text(loader->config, path, slash + 1 - path) : "./";
    json_auto_t *documents = yaml_parse((struct span){text.data, text.length}, loader->err);
    if (!documents || read_current_context(loader, json_array_get(documents, 0)) < 0)
        return error_wrap(loader->err, "kubeconfig %s", path);
    return 0;
}

static int load_in_cluster(struct loader *loader)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    const char *folder = getenv("GPUPACK_SERVICE_ACCOUNT_DIR");
    if (!host || !*host || !port || !*port)
        return error_set(loader->err, "not in a pod (KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both "
                                      "set): pass --kubeconfig FILE");
    loader->folder = own_joined(loader->config, folder && *folder ? folder : SERVICE_ACCOUNT_DIR, "", "/");
    json_t *server = json_sprintf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    json_auto_t *cluster = json_pack("{s:o, s:s}", "server", server, "certificate-authority", "ca.crt");
    json_auto_t *user = must(json_pack("{s:s}", "tokenFile", "token"));
    if (read_cluster(loader, cluster) < 0 || read_user(loader, user, cluster) < 0)
        return error_wrap(loader->err, "in-cluster credentials");
    return 0;
}

int kube_config_load(const char *kubeconfig_path, struct kube_config *config, struct error *err)
{
    *config = (struct kube_config){.owned = must(json_array())};
    struct loader loader = {.config = config, .err = err};
    int result = kubeconfig_path ? load_file(&loader, kubeconfig_path) : load_in_cluster(&loader);
    if (result < 0)
        kube_config_free(config);
    return result;
}

void kube_config_free(struct kube_config *config)
{
    json_decref(config->owned);
    *config = (struct kube_config){0};
}
