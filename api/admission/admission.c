#include "api/admission/admission.h"

#include "api/admission/environment.h"
#include "api/admission/patch.h"
#include "api/pod/holder.h"
#include "base/base64.h"
#include "base/json/tree.h"

#define REVIEW_VERSION "admission.k8s.io/v1"

static void add_refusal(int code, const char *reason, const char *message, struct buffer *out)
{
    buffer_printf(out, "\"allowed\":false,\"status\":{\"code\":%d,\"reason\":\"%s\",\"message\":", code, reason);
    buffer_add_quoted(out, message);
    buffer_add_text(out, "}");
}

static void add_consent(json_t *before, json_t *after, struct buffer *out)
{
    buffer_add_text(out, "\"allowed\":true");
    json_auto_t *patch = patch_between(before, after);
    if (!json_array_size(patch))
        return;
    AUTO_BUFFER text = {0};
    tree_write(patch, &text);
    json_auto_t *encoded = base64_encode(text.data);
    buffer_add_text(out, ",\"patchType\":\"JSONPatch\",\"patch\":");
    tree_write(encoded, out);
}

static void judge_new_pod(const json_t *request, const struct admission_settings *settings,
                          struct admission_context context, struct buffer *out)
{
    json_t *before = tree_get(request, "object");
    json_auto_t *after = json_deep_copy(before);
    struct error refusal;
    bool handed_back = admission_hand_back(after, settings, context);
    if (context.mode == LEAVE_ALONE || (handed_back && context.mode != MUTATE_OR_REFUSE)) {
        add_consent(before, after, out);
        return;
    }
    bool refused = admission_mutate(after, tree_text(request, "namespace"), settings, context, &refusal) < 0;
    bool routed = !refused && tree_is(tree_get(after, "spec"), "schedulerName", settings->scheduler_name);
    if (refused && context.mode == MUTATE_OR_REFUSE)
        add_refusal(400, "BadRequest", refusal.text, out);
    else
        add_consent(before, routed || context.mode == MUTATE_OR_REFUSE ? after : before, out);
}

static bool evicts_live_holder(const json_t *request, const struct admission_settings *settings,
                               struct admission_context context)
{
    const char *name = tree_text(request, "name");
    return tree_is(request, "subResource", "eviction") && tree_is(request, "namespace", settings->own_namespace) &&
           holder_has_name(name) && !(context.holder_has_ended && context.holder_has_ended(context.caller, name));
}

static void add_verdict(const json_t *request, const struct admission_settings *settings,
                        struct admission_context context, struct buffer *out)
{
    json_t *object = tree_get(request, "object");
    bool is_pod = tree_is(tree_get(request, "kind"), "kind", "Pod");
    if (evicts_live_holder(request, settings, context)) {
        /* As a disruption budget answers, so that a drain tries again. */
        add_refusal(429, "TooManyRequests",
                    "this pod keeps a GPU for the pods that share it, and gpupack deletes it after the last of them",
                    out);
    } else if (is_pod && tree_is(request, "subResource", "ephemeralcontainers")) {
        json_auto_t *after = json_deep_copy(object);
        environment_hide_from_debuggers(after, tree_get(request, "oldObject"));
        add_consent(object, after, out);
    } else if (is_pod && tree_is(request, "operation", "CREATE")) {
        judge_new_pod(request, settings, context, out);
    } else {
        add_consent(object, object, out);
    }
}

int admission_answer(struct span body, const struct admission_settings *settings, struct admission_context context,
                     struct buffer *out, struct error *err)
{
    json_error_t why;
    json_auto_t *review = json_loadb(body.start, body.length, JSON_ALLOW_NUL, &why);
    if (!review)
        return error_set(err, "the body is not JSON: %s", why.text);
    const json_t *request = tree_get(review, "request");
    if (!tree_is(review, "apiVersion", REVIEW_VERSION) || !*tree_text(request, "uid") ||
        !json_is_object(tree_get(request, "object")))
        return error_set(err, "expected an AdmissionReview of " REVIEW_VERSION " with request.uid and request.object");
    buffer_add_text(out, "{\"apiVersion\":\"" REVIEW_VERSION "\",\"kind\":\"AdmissionReview\",\"response\":{\"uid\":");
    buffer_add_quoted(out, tree_text(request, "uid"));
    buffer_add_text(out, ",");
    add_verdict(request, settings, context, out);
    buffer_add_text(out, "}}");
    return 0;
}
