/* Keeps the webhook's certificate one that the API server trusts. The replicas share the latest two authorities in a
 * Secret, and the caBundle lists both. Each replica signs a certificate for itself, and moves to a new authority only
 * long after the caBundle has gained it. Every write names the version that it read, so replicas that race agree. */
#include <curl/curl.h>
#include <microhttpd.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/webhook/webhook.h"

enum {
    CHECK_EVERY_MS = 3000,
    AFTER_WRITE_MS = 500, /* for API servers to see a new caBundle */
    TRUST_CALL_MS = 5000,
};

static const struct {
    const char *certificate, *key;
} secret_keys[AGES] = {{"ca.crt", "ca.key"}, {"previous-ca.crt", "previous-ca.key"}};

enum progress {
    FAILED = -1,
    IN_ORDER,
    CHANGED, /* by us or by another replica, so look again */
};

/* Sets one field, provided that the object is still as it was read. */
static enum progress amend(const struct webhook *webhook, const struct buffer *path, const json_t *read,
                           const char *field, json_t *value, struct error *err)
{
    json_auto_t *patch = json_pack("{s:{s:s}, s:O}", "metadata", "resourceVersion",
                                   tree_text(read, "metadata", "resourceVersion"), field, value);
    int status =
        kube_call(webhook->service->kube, &(struct kube_call){"PATCH", path->data, patch, TRUST_CALL_MS}, NULL, err);
    if (kube_status_ok(status))
        log_info("webhook trust written", "object", path->data);
    return kube_status_ok(status) || status == MHD_HTTP_CONFLICT ? CHANGED : FAILED;
}

static json_t *encoded(const struct buffer *text)
{
    return text->length ? base64_encode(text->data) : json_null();
}

static int load_authorities(struct trust *trust, const json_t *data, struct error *err)
{
    AUTO_IDENTITY newer = {0};
    AUTO_IDENTITY older = {0};
    struct identity *found[AGES] = {&newer, &older};
    for (enum authority_age age = NEWER; age < AGES && tree_get(data, secret_keys[age].certificate); age++) {
        /* What is not base64 stays empty, and so is refused below. */
        (void)base64_decode(tree_text(data, secret_keys[age].certificate), &found[age]->certificate);
        (void)base64_decode(tree_text(data, secret_keys[age].key), &found[age]->key);
        if (authority_read(found[age], err) < 0)
            return error_wrap(err, "%s and %s are unusable, so remove them", secret_keys[age].certificate,
                              secret_keys[age].key);
    }
    for (enum authority_age age = NEWER; age < AGES; age++) {
        identity_free(&trust->authorities[age]);
        trust->authorities[age] = *found[age];
        *found[age] = (struct identity){0};
    }
    return 0;
}

/* A Secret that was emptied gets back the authorities in use. */
static enum progress keep_secret(struct webhook *webhook, struct error *err)
{
    json_auto_t *secret = kube_get(webhook->service->kube, webhook->secret_path.data, TRUST_CALL_MS, err);
    bool filled = tree_get(secret, "data", secret_keys[NEWER].certificate);
    if (!secret || (filled && load_authorities(&webhook->trust, tree_get(secret, "data"), err) < 0))
        return FAILED;
    const struct identity *kept[AGES] = {&webhook->trust.authorities[NEWER], &webhook->trust.authorities[OLDER]};
    AUTO_IDENTITY fresh = {0};
    if (kept[NEWER]->expires_at < time(NULL) + AUTHORITY_LIFE_S / 2) {
        if (authority_make(&fresh, err) < 0)
            return FAILED;
        kept[OLDER] = kept[NEWER];
        kept[NEWER] = &fresh;
    } else if (filled) {
        return IN_ORDER;
    }
    json_auto_t *data = json_object();
    for (enum authority_age age = NEWER; age < AGES; age++) {
        json_object_set_new(data, secret_keys[age].certificate, encoded(&kept[age]->certificate));
        json_object_set_new(data, secret_keys[age].key, encoded(&kept[age]->key));
    }
    return amend(webhook, &webhook->secret_path, secret, "data", data, err);
}

static enum progress keep_bundle(const struct webhook *webhook, const json_t *configuration, struct error *err)
{
    AUTO_BUFFER certificates = {0};
    for (enum authority_age age = NEWER; age < AGES && webhook->trust.authorities[age].certificate.length; age++)
        buffer_printf(&certificates, "%s\n", webhook->trust.authorities[age].certificate.data);
    json_auto_t *bundle = encoded(&certificates);
    json_auto_t *webhooks = json_deep_copy(tree_get(configuration, "webhooks"));
    if (!json_array_size(webhooks))
        return error_set(err, "it has no webhooks");
    tree_each_item (each, webhooks)
        json_object_set(tree_get(each, "clientConfig"), "caBundle", bundle);
    if (json_equal(webhooks, tree_get(configuration, "webhooks")))
        return IN_ORDER;
    return amend(webhook, &webhook->configuration_path, configuration, "webhooks", webhooks, err);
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

static enum progress keep_certificate(struct webhook *webhook, const json_t *configuration, struct error *err)
{
    AUTO_BUFFER hosts = {0};
    tree_each_item (each, tree_get(configuration, "webhooks"))
        if (add_host(tree_get(each, "clientConfig"), &hosts, err) < 0)
            return FAILED;
    const struct identity *signer = signer_now(&webhook->trust);
    uint64_t served_key =
        key_of_bytes(signer->certificate.data, signer->certificate.length) ^ key_of_bytes(hosts.data, hosts.length);
    if (served_key == webhook->trust.served_key)
        return IN_ORDER;
    AUTO_IDENTITY own = {0};
    if (authority_sign(signer, hosts.data, &own, err) < 0)
        return FAILED;
    tls_hold(&webhook->certificate, own.certificate.data, own.key.data);
    webhook->trust.served_key = served_key;
    webhook->service->webhook_untrusted = false;
    log_info("webhook certificate made", "hosts", hosts.data);
    return IN_ORDER;
}

/* The configuration is read before the Secret, so a caBundle built from an outdated Secret meets a conflict. */
static enum progress check(struct webhook *webhook, struct error *err)
{
    json_auto_t *configuration = kube_get(webhook->service->kube, webhook->configuration_path.data, TRUST_CALL_MS, err);
    enum progress progress = configuration ? keep_secret(webhook, err) : FAILED;
    if (configuration && progress == FAILED)
        return error_wrap(err, "Secret %s/%s", webhook->namespace.data, webhook->secret_name);
    if (progress == IN_ORDER)
        progress = keep_bundle(webhook, configuration, err);
    if (progress == IN_ORDER)
        progress = keep_certificate(webhook, configuration, err);
    return progress == FAILED ? error_wrap(err, "MutatingWebhookConfiguration %s", webhook->configuration) : progress;
}

enum step trust_step(struct service *service)
{
    struct trust *trust = &service->webhook->trust;
    if (clock_ms() < trust->due_ms)
        return STEP_IDLE;
    struct error err;
    enum progress progress = check(service->webhook, &err);
    if (progress == FAILED && key_of(err.text) != trust->complaint_key && !service->stopping)
        log_warn("cannot keep the webhook trusted", "error", err.text);
    trust->complaint_key = progress == FAILED ? key_of(err.text) : 0;
    trust->due_ms = clock_ms() + (progress == CHANGED ? AFTER_WRITE_MS : CHECK_EVERY_MS);
    return STEP_DONE;
}
