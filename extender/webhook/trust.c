/* The replicas share the latest two authorities in a Secret, and the caBundle lists both. Each replica signs a
 * certificate for itself, and moves to a new authority only long after the caBundle has gained it. Every write names
 * the version that it read, so replicas that race agree. */
#include "extender/webhook/trust.h"

#include <curl/curl.h>
#include <microhttpd.h>
#include <stdlib.h>

#include "api/kube/transport.h"
#include "base/base64.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/webhook/certificate.h"

enum {
    CHECK_EVERY_MS = 3000,
    AFTER_WRITE_MS = 500, /* for API servers to see a new caBundle */
    CALL_MS = 5000,
};

enum age {
    NEWER,
    OLDER,
    AGES,
};

static const struct {
    const char *certificate, *key;
} secret_keys[AGES] = {{"ca.crt", "ca.key"}, {"previous-ca.crt", "previous-ca.key"}};

enum progress {
    FAILED = -1,
    IN_ORDER,
    CHANGED, /* by us or by another replica, so look again */
};

struct trust {
    struct trust_settings settings;
    struct buffer configuration_path, secret_path;
    struct identity authorities[AGES];
    uint64_t served_key; /* of the authority and the hosts */
    pthread_t thread;
};

static json_t *fetch(const struct trust *trust, const struct buffer *path, struct error *err)
{
    json_t *object;
    kube_call(trust->settings.kube, &(struct kube_call){"GET", path->data, NULL, CALL_MS}, &object, err);
    return object;
}

/* Sets one field, provided that the object is still as it was read. */
static enum progress amend(const struct trust *trust, const struct buffer *path, const json_t *read, const char *field,
                           json_t *value, struct error *err)
{
    json_auto_t *patch = json_pack("{s:{s:s}, s:O}", "metadata", "resourceVersion",
                                   tree_text(read, "metadata", "resourceVersion"), field, value);
    int status = kube_call(trust->settings.kube, &(struct kube_call){"PATCH", path->data, patch, CALL_MS}, NULL, err);
    if (kube_status_ok(status))
        log_info("webhook trust written", "object", path->data);
    return kube_status_ok(status) || status == MHD_HTTP_CONFLICT ? CHANGED : FAILED;
}

static json_t *encoded(const struct buffer *text)
{
    AUTO_BUFFER base64 = {0};
    if (!text->length)
        return json_null();
    base64_encode(text->data, &base64);
    return json_string(base64.data);
}

static int load_authorities(struct trust *trust, const json_t *data, struct error *err)
{
    AUTO_IDENTITY newer = {0};
    AUTO_IDENTITY older = {0};
    struct identity *found[AGES] = {&newer, &older};
    for (enum age age = NEWER; age < AGES && tree_get(data, secret_keys[age].certificate); age++) {
        /* What is not base64 stays empty, and so is refused below. */
        (void)base64_decode(tree_text(data, secret_keys[age].certificate), &found[age]->certificate);
        (void)base64_decode(tree_text(data, secret_keys[age].key), &found[age]->key);
        if (authority_read(found[age], err) < 0)
            return error_wrap(err, "%s and %s are unusable, so remove them", secret_keys[age].certificate,
                              secret_keys[age].key);
    }
    for (enum age age = NEWER; age < AGES; age++) {
        identity_free(&trust->authorities[age]);
        trust->authorities[age] = *found[age];
        *found[age] = (struct identity){0};
    }
    return 0;
}

/* A Secret that was emptied gets back the authorities in use. */
static enum progress keep_secret(struct trust *trust, struct error *err)
{
    json_auto_t *secret = fetch(trust, &trust->secret_path, err);
    bool filled = tree_get(secret, "data", secret_keys[NEWER].certificate);
    if (!secret || (filled && load_authorities(trust, tree_get(secret, "data"), err) < 0))
        return FAILED;
    const struct identity *wanted[AGES] = {&trust->authorities[NEWER], &trust->authorities[OLDER]};
    AUTO_IDENTITY fresh = {0};
    if (wanted[NEWER]->expires_at < time(NULL) + AUTHORITY_LIFE_S / 2) {
        if (authority_make(&fresh, err) < 0)
            return FAILED;
        wanted[OLDER] = wanted[NEWER];
        wanted[NEWER] = &fresh;
    } else if (filled) {
        return IN_ORDER;
    }
    json_auto_t *data = json_object();
    for (enum age age = NEWER; age < AGES; age++) {
        json_object_set_new(data, secret_keys[age].certificate, encoded(&wanted[age]->certificate));
        json_object_set_new(data, secret_keys[age].key, encoded(&wanted[age]->key));
    }
    return amend(trust, &trust->secret_path, secret, "data", data, err);
}

static enum progress keep_bundle(const struct trust *trust, const json_t *configuration, struct error *err)
{
    AUTO_BUFFER certificates = {0};
    for (enum age age = NEWER; age < AGES && trust->authorities[age].certificate.length; age++)
        buffer_printf(&certificates, "%s\n", trust->authorities[age].certificate.data);
    json_auto_t *bundle = encoded(&certificates);
    json_auto_t *webhooks = json_deep_copy(tree_get(configuration, "webhooks"));
    if (!json_array_size(webhooks))
        return error_set(err, "it has no webhooks");
    for (size_t i = 0; i < json_array_size(webhooks); i++)
        json_object_set(tree_get(json_array_get(webhooks, i), "clientConfig"), "caBundle", bundle);
    if (json_equal(webhooks, tree_get(configuration, "webhooks")))
        return IN_ORDER;
    return amend(trust, &trust->configuration_path, configuration, "webhooks", webhooks, err);
}

/* Adds the name that the API server will expect, and a space. */
static int add_host(const json_t *client, struct buffer *hosts, struct error *err)
{
    const json_t *service = tree_get(client, "service");
    if (service) {
        buffer_printf(hosts, "%s.%s.svc ", tree_text(service, "name"), tree_text(service, "namespace"));
        return 0;
    }
    CURLU *url = must(curl_url());
    char *host = NULL;
    if (curl_url_set(url, CURLUPART_URL, tree_text(client, "url"), 0) == CURLUE_OK)
        curl_url_get(url, CURLUPART_HOST, &host, 0);
    curl_url_cleanup(url);
    if (!host)
        return error_set(err, "clientConfig.url: there is no host in \"%.200s\"", tree_text(client, "url"));
    const char *bare = host + (*host == '[');
    buffer_printf(hosts, "%.*s ", (int)strcspn(bare, "]"), bare);
    curl_free(host);
    return 0;
}

/* The older authority serves for the first half of the time that the two overlap. */
static const struct identity *signer_now(const struct trust *trust)
{
    const struct identity *newer = &trust->authorities[NEWER], *older = &trust->authorities[OLDER];
    return time(NULL) < MIN(older->expires_at, newer->made_at / 2 + older->expires_at / 2) ? older : newer;
}

static enum progress keep_certificate(struct trust *trust, const json_t *configuration, struct error *err)
{
    AUTO_BUFFER hosts = {0};
    const json_t *webhooks = tree_get(configuration, "webhooks");
    for (size_t i = 0; i < json_array_size(webhooks); i++)
        if (add_host(tree_get(json_array_get(webhooks, i), "clientConfig"), &hosts, err) < 0)
            return FAILED;
    const struct identity *signer = signer_now(trust);
    uint64_t served_key =
        key_of_bytes(signer->certificate.data, signer->certificate.length) ^ key_of_bytes(hosts.data, hosts.length);
    if (served_key == trust->served_key)
        return IN_ORDER;
    AUTO_IDENTITY own = {0};
    if (authority_sign(signer, hosts.data, &own, err) < 0)
        return FAILED;
    tls_hold(trust->settings.served, own.certificate.data, own.key.data);
    trust->served_key = served_key;
    *trust->settings.untrusted = false;
    log_info("webhook certificate made", "hosts", hosts.data);
    return IN_ORDER;
}

/* The configuration is read before the Secret, so a caBundle built from an outdated Secret meets a conflict. */
static enum progress check(struct trust *trust, struct error *err)
{
    const struct trust_settings *settings = &trust->settings;
    json_auto_t *configuration = fetch(trust, &trust->configuration_path, err);
    enum progress progress = configuration ? keep_secret(trust, err) : FAILED;
    if (configuration && progress == FAILED)
        return error_wrap(err, "Secret %s/%s", settings->secret_namespace, settings->secret_name);
    if (progress == IN_ORDER)
        progress = keep_bundle(trust, configuration, err);
    if (progress == IN_ORDER)
        progress = keep_certificate(trust, configuration, err);
    return progress == FAILED ? error_wrap(err, "MutatingWebhookConfiguration %s", settings->configuration) : progress;
}

static void *keep_trust(void *context)
{
    struct trust *trust = context;
    const struct stop *stop = &kube_client_server(trust->settings.kube)->stop;
    uint64_t complaint_key = 0;
    enum progress progress;
    do {
        struct error err;
        progress = check(trust, &err);
        if (progress == FAILED && key_of(err.text) != complaint_key && !stop->raised)
            log_warn("cannot keep the webhook trusted", "error", err.text);
        complaint_key = progress == FAILED ? key_of(err.text) : 0;
    } while (stop_sleep(stop, progress == CHANGED ? AFTER_WRITE_MS : CHECK_EVERY_MS));
    return NULL;
}

struct trust *trust_start(const struct trust_settings *settings)
{
    struct trust *trust = NEW(struct trust);
    trust->settings = *settings;
    kube_add_escaped(&trust->configuration_path, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/",
                     settings->configuration);
    kube_add_escaped(&trust->secret_path, "/api/v1/namespaces/", settings->secret_namespace);
    kube_add_escaped(&trust->secret_path, "/secrets/", settings->secret_name);
    if (pthread_create(&trust->thread, NULL, keep_trust, trust) != 0)
        abort();
    return trust;
}

void trust_stop(struct trust *trust)
{
    if (!trust)
        return;
    kube_client_stop(trust->settings.kube);
    pthread_join(trust->thread, NULL);
    for (enum age age = NEWER; age < AGES; age++)
        identity_free(&trust->authorities[age]);
    buffer_free(&trust->configuration_path);
    buffer_free(&trust->secret_path);
    free(trust);
}
