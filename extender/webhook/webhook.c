#include "extender/webhook/webhook.h"

#include <microhttpd.h>
#include <regex.h>
#include <stdlib.h>

#include "api/admission/admission.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"

/* Paths of their own, so that a replica too old to know one answers 404, and the entry's failure policy applies. */
#define PLAIN_PATH "/mutate-plain"
#define GUARD_PATH "/guard" /* for evictions of holders */

#define DNS_LABEL "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
#define DNS_NAME DNS_LABEL "(\\." DNS_LABEL ")*"
#define TAINT_KEY "(" DNS_NAME "/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?"

enum {
    READ_MS = 2000 /* with the wait for a turn, within the 5 s that the API server gives a webhook */
};

/* Anyone may call it, since it changes nothing. */
static const struct http_limits webhook_limits = {
    .body_bytes = 8 * MIB,
    .buffered_bytes = 32 * MIB,
    .connections = 512,
    .idle_ms = 120000, /* above the API server's 90 s, so that it is the one to close */
};

static bool matches(const char *pattern, const char *text)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        abort(); /* out of memory */
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

int webhook_check(const struct webhook_settings *settings, struct error *err)
{
    const struct admission_settings *admission = &settings->admission;
    const struct {
        const char *option, *text, *pattern, *expected;
    } forms[] = {
        {"webhook-name", settings->configuration, "^[^/]+$", "a name"},
        {"webhook-secret", settings->secret, "^" DNS_LABEL "/" DNS_NAME "$", "NAMESPACE/NAME"},
        {"scheduler-name", admission->scheduler_name, "^" DNS_NAME "$", "a lower-case DNS name"},
        {"runtime-class", admission->runtime_class, "^(" DNS_NAME ")?$", "a lower-case DNS name, or empty"},
        {"tolerations", admission->tolerations, "^(" TAINT_KEY "(," TAINT_KEY ")*)?$", "taint keys split by commas"},
    };
    if (!settings->listen != !settings->configuration || !settings->listen != !settings->secret)
        return error_set(err, "give all of --webhook-listen, --webhook-name and --webhook-secret, or none");
    for (size_t i = 0; i < ARRAY_LEN(forms); i++)
        if (forms[i].text && !matches(forms[i].pattern, forms[i].text))
            return error_set(err, "--%s must be %s, not \"%s\"", forms[i].option, forms[i].expected, forms[i].text);
    struct http_address address;
    if (settings->listen && http_address_parse(settings->listen, &address, err) < 0)
        return error_wrap(err, "--webhook-listen %s", settings->listen);
    return 0;
}

/* Anyone can call the webhook, so these reads go one at a time. In doubt the holder is kept, and a drain asks again. */
static bool holder_has_ended(void *caller, const char *name)
{
    struct webhook *webhook = caller;
    if (pthread_mutex_timedlock(&webhook->reading, &(struct timespec){.tv_sec = clock_wall().tv_sec + 2}) != 0)
        return false;
    char *path = kube_pod_path(webhook->namespace.data, name, NULL);
    json_auto_t *pod = NULL;
    int status =
        kube_call(webhook->service->kube, &(struct kube_call){"GET", path, NULL, READ_MS}, &pod, &(struct error){0});
    pthread_mutex_unlock(&webhook->reading);
    free(path);
    return status == MHD_HTTP_NOT_FOUND || tree_get(pod, "metadata", "deletionTimestamp") ||
           tree_is(tree_get(pod, "status"), "phase", "Failed") ||
           tree_is(tree_get(pod, "status"), "phase", "Succeeded");
}

static struct admission_context context_of(struct webhook *webhook, const char *path)
{
    struct admission_context context = {MUTATE_OR_REFUSE, routing_dra_serves_plain_pods(webhook), holder_has_ended,
                                        webhook};
    if (strcmp(path, PLAIN_PATH) == 0)
        context.mode = routing_takes_plain_pods(webhook) ? ROUTE_OR_LEAVE : LEAVE_ALONE;
    return context;
}

static void route_webhook(void *context, const struct http_request *request, struct http_reply *reply)
{
    struct webhook *webhook = context;
    struct error err;
    if (strcmp(request->path, "/healthz") == 0) {
        reply->content_type = "text/plain";
        buffer_add_text(&reply->body, "ok\n");
    } else if (strcmp(request->path, "/mutate") != 0 && strcmp(request->path, PLAIN_PATH) != 0 &&
               strcmp(request->path, GUARD_PATH) != 0) {
        http_fail(reply, MHD_HTTP_NOT_FOUND, "no such endpoint; the webhook is at /mutate");
    } else if (strcmp(request->method, "POST") != 0) {
        reply->allow = "POST";
        http_fail(reply, MHD_HTTP_METHOD_NOT_ALLOWED, "use POST for this endpoint");
    } else if (admission_answer(request->body, &webhook->admission, context_of(webhook, request->path), &reply->body,
                                &err) < 0) {
        http_fail(reply, MHD_HTTP_BAD_REQUEST, err.text);
    }
}

int webhook_start(const struct webhook_settings *settings, struct service *service, struct error *err)
{
    struct webhook *webhook = service->webhook = NEW(struct webhook);
    size_t slash = strcspn(settings->secret, "/");
    *webhook = (struct webhook){service,
                                settings->admission,
                                settings->configuration,
                                settings->secret + slash + 1,
                                .certificate.lock = PTHREAD_MUTEX_INITIALIZER,
                                .reading = PTHREAD_MUTEX_INITIALIZER};
    webhook->changed_s = clock_wall().tv_sec;
    buffer_add(&webhook->namespace, settings->secret, slash);
    webhook->admission.own_namespace = webhook->namespace.data;
    buffer_add_url_part(&webhook->configuration_path,
                        "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/",
                        settings->configuration);
    buffer_add_url_part(&webhook->secret_path, "/api/v1/namespaces/", webhook->namespace.data);
    buffer_add_url_part(&webhook->secret_path, "/secrets/", webhook->secret_name);
    service->webhook_untrusted = true;

    struct tls_files tls = {
        .certificate = "the webhook's certificate", .key = "its key", .held = &webhook->certificate};
    webhook->server =
        http_start(&(struct http_settings){settings->listen, webhook_limits, tls, route_webhook, webhook}, err);
    if (!webhook->server)
        return -1;
    log_info("listening for admission", "address", http_bound_address(webhook->server));
    return 0;
}

void webhook_stop(struct webhook *webhook)
{
    if (!webhook)
        return;
    http_stop(webhook->server);
    for (size_t age = 0; age < AGES; age++)
        identity_free(&webhook->trust.authorities[age]);
    buffer_free(&webhook->certificate.certificate);
    buffer_free(&webhook->certificate.key);
    buffer_free(&webhook->namespace);
    buffer_free(&webhook->configuration_path);
    buffer_free(&webhook->secret_path);
    free(webhook);
}
