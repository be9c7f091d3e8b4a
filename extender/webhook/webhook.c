#include "extender/webhook/webhook.h"

#include <microhttpd.h>
#include <regex.h>
#include <stdlib.h>

#include "api/admission/admission.h"
#include "base/log.h"
#include "extender/webhook/routing.h"
#include "extender/webhook/trust.h"

/* A path of its own, so that a replica too old to know it answers 404, and the pod is left alone. */
#define PLAIN_PATH "/mutate-plain"

#define DNS_LABEL "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
#define DNS_NAME DNS_LABEL "(\\." DNS_LABEL ")*"
#define TAINT_KEY "(" DNS_NAME "/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?"

/* Anyone may call it, since it only answers with a patch for what it was sent. */
static const struct http_limits webhook_limits = {
    .body_bytes = 8 * MIB,
    .buffered_bytes = 32 * MIB,
    .connections = 512,
    .idle_ms = 120000, /* above the API server's 90 s, so that it is the one to close */
};

struct webhook {
    struct admission_settings admission;
    char *namespace;
    struct tls_held certificate;
    struct http_server *server;
    struct trust *trust;
    struct routing *routing;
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

static int answer_review(const struct webhook *webhook, const struct http_request *request, struct buffer *out,
                         struct error *err)
{
    if (strcmp(request->path, PLAIN_PATH) != 0)
        return admission_answer(request->body, &webhook->admission, out, err);
    bool may_route = routing_takes_plain_pods(webhook->routing);
    return admission_answer_plain(request->body, &webhook->admission, may_route, out, err);
}

static void route_webhook(void *context, const struct http_request *request, struct http_reply *reply)
{
    const struct webhook *webhook = context;
    struct error err;
    if (strcmp(request->path, "/healthz") == 0) {
        reply->content_type = "text/plain";
        buffer_add_text(&reply->body, "ok\n");
    } else if (strcmp(request->path, "/mutate") != 0 && strcmp(request->path, PLAIN_PATH) != 0) {
        http_fail(reply, MHD_HTTP_NOT_FOUND, "no such endpoint; the webhook is at /mutate");
    } else if (strcmp(request->method, "POST") != 0) {
        reply->allow = "POST";
        http_fail(reply, MHD_HTTP_METHOD_NOT_ALLOWED, "use POST for this endpoint");
    } else if (answer_review(webhook, request, &reply->body, &err) < 0) {
        http_fail(reply, MHD_HTTP_BAD_REQUEST, err.text);
    }
}

struct webhook *webhook_start(const struct webhook_settings *settings, struct service *service, struct error *err)
{
    struct webhook *webhook = NEW(struct webhook);
    size_t slash = strcspn(settings->secret, "/");
    *webhook = (struct webhook){.admission = settings->admission, .certificate.lock = PTHREAD_MUTEX_INITIALIZER};
    webhook->admission.own_namespace = webhook->namespace = must(strndup(settings->secret, slash));
    webhook->routing = routing_start(service);
    struct tls_files tls = {
        .certificate = "the webhook's certificate", .key = "its key", .held = &webhook->certificate};
    webhook->server =
        http_start(&(struct http_settings){settings->listen, webhook_limits, tls, route_webhook, webhook}, err);
    if (!webhook->server) {
        webhook_stop(webhook);
        return NULL;
    }
    log_info("listening for admission", "address", http_bound_address(webhook->server));
    service->webhook_untrusted = true;
    webhook->trust = trust_start(&(struct trust_settings){
        .kube = service->kube,
        .configuration = settings->configuration,
        .secret_namespace = webhook->namespace,
        .secret_name = settings->secret + slash + 1,
        .served = &webhook->certificate,
        .untrusted = &service->webhook_untrusted,
    });
    return webhook;
}

void webhook_stop(struct webhook *webhook)
{
    if (!webhook)
        return;
    trust_stop(webhook->trust);
    http_stop(webhook->server);
    routing_stop(webhook->routing);
    buffer_free(&webhook->certificate.certificate);
    buffer_free(&webhook->certificate.key);
    free(webhook->namespace);
    free(webhook);
}
