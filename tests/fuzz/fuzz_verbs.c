/* One body through every verb and the webhook. Each must end in an error or a well-formed reply. */
#include "api/admission/admission.h"
#include "api/node/node.h"
#include "extender/leader/leader.h"
#include "tests/fuzz/fuzz.h"

static int keep_node(void *nodes, const char *kind, const json_t *object, struct error *err)
{
    (void)err;
    return strcmp(kind, "Node") == 0 ? json_array_append_new(nodes, json_deep_copy(object)) : 0;
}

static struct ledger *example_ledger(void)
{
    static json_t *nodes;
    if (!nodes) {
        struct error err;
        nodes = json_array();
        int result = objects_read("deploy/examples/cluster.yaml", keep_node, nodes, &err);
        assert(result == 0);
    }
    struct ledger *ledger = ledger_create((struct ledger_settings){policy_create(DEFAULT_POLICY), .hold_ms = 5000});
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        ledger_node_seen(ledger, tree_text(node, "metadata", "name"), node_decode(node));
    }
    return ledger;
}

static void fuzz_webhook(struct span input)
{
    static const struct admission_settings settings = {"gpupack", "nvidia", "nvidia.com/gpu,a", "gpupack", true,
                                                       true,      true};
    AUTO_BUFFER reply = {0};
    struct error err;
    if (admission_answer(input, &settings, (struct admission_context){.mode = MUTATE_OR_REFUSE}, &reply, &err) < 0)
        return;
    assert(is_json((struct span){reply.data, reply.length}));

    /* An admitted pod is admitted again, unchanged. */
    json_auto_t *review = json_loadb(input.start, input.length, 0, NULL);
    json_t *pod = tree_get(review, "request", "object");
    if (!pod ||
        admission_mutate(pod, "default", &settings, (struct admission_context){.mode = MUTATE_OR_REFUSE}, &err) < 0)
        return;
    json_auto_t *again = json_deep_copy(pod);
    int result =
        admission_mutate(again, "default", &settings, (struct admission_context){.mode = MUTATE_OR_REFUSE}, &err);
    assert(result == 0 && json_equal(again, pod));
}

static void fuzz(struct span input)
{
    fuzz_webhook(input);
    static endpoint *const calls[] = {serve_filter, serve_prioritize, serve_preempt, serve_bind};
    struct error err;
    struct service service = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .ledger = example_ledger(),
        .leadership = leadership_create(&(struct leader_settings){.lease = "kube-system/gpupack"}, &err),
        .device_prefix = "",
        .nodes_synced = true,
        .pods_synced = true,
    };
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        struct http_reply reply = {0};
        if (calls[i](&service, &(struct http_request){.body = input}, &reply, &err) < 0)
            http_fail(&reply, 400, err.text);
        assert(is_json((struct span){reply.body.data, reply.body.length}));
        buffer_free(&reply.body);
    }
    leadership_destroy(service.leadership);
    buffer_free(&service.ready_scores.reply);
    ledger_destroy(service.ledger);
}
