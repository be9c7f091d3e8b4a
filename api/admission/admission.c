#include "api/admission/admission.h"

#include "api/admission/patch.h"
#include "base/base64.h"
#include "base/json/tree.h"

#define REVIEW_VERSION "admission.k8s.io/v1"

static bool creates_pod(const json_t *request)
{
    return tree_is(request, "operation", "CREATE") && strcmp(tree_text(request, "kind", "kind"), "Pod") == 0;
}

static void add_verdict(const json_t *request, const struct admission_settings *settings, enum admission_mode mode,
                        struct buffer *out)
{
    json_t *before = tree_get(request, "object");
    json_auto_t *after = json_deep_copy(before);
    struct error refusal;
    bool refused = mode != LEAVE_ALONE && creates_pod(request) &&
                   admission_mutate(after, tree_text(request, "namespace"), settings, &refusal) < 0;
    if (refused && mode == MUTATE_OR_REFUSE) {
        buffer_add_text(out, "\"allowed\":false,\"status\":{\"code\":400,\"reason\":\"BadRequest\",\"message\":");
        buffer_add_quoted(out, refusal.text);
        buffer_add_text(out, "}");
        return;
    }
    buffer_add_text(out, "\"allowed\":true");
    bool routed = !refused && strcmp(tree_text(after, "spec", "schedulerName"), settings->scheduler_name) == 0;
    if (!routed && mode != MUTATE_OR_REFUSE)
        return;
    json_auto_t *patch = patch_between(before, after);
    if (!json_array_size(patch))
        return;
    AUTO_BUFFER text = {0};
    tree_write(patch, &text);
    json_auto_t *encoded = base64_encode(text.data);
    buffer_add_text(out, ",\"patchType\":\"JSONPatch\",\"patch\":");
    tree_write(encoded, out);
}

int admission_answer(struct span body, const struct admission_settings *settings, enum admission_mode mode,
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
    add_verdict(request, settings, mode, out);
    buffer_add_text(out, "}}");
    return 0;
}
