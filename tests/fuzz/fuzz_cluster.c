/* A cluster file, in YAML or JSON: its nodes, its pods and their records. Pending pods are then placed, and /state must
 * be well-formed. */
#include "api/pod/record.h"
#include "extender/cluster_file.h"
#include "extender/status/state_cache.h"
#include "ledger/decide.h"
#include "tests/fuzz/fuzz.h"

static int place_pod(void *context, const char *kind, const json_t *object, struct error *err)
{
    struct ledger *ledger = context;
    AUTO_POD pod = {0};
    if (strcmp(kind, "Pod") != 0 || pod_decode(object, POD_FROM_FILE, &pod, err) < 0 || *pod.node_name)
        return 0;
    struct decision decision = {.nodes = new_array(ledger_cluster(ledger)->node_count, sizeof *decision.nodes),
                                .costs = new_array(ledger_cluster(ledger)->node_count, sizeof *decision.costs)};
    for (uint32_t node = 0; node < ledger_cluster(ledger)->node_count; node++)
        if (ledger_cluster(ledger)->nodes[node].name)
            decision.nodes[decision.count++] = node;
    struct allocation *given = NULL;
    if (ledger_place(ledger, &pod, &decision, &given) != NO_NODE)
        json_decref(record_encode(given->needs, &given->node, &given->placement, ""));
    allocation_destroy(given);
    free(decision.nodes);
    free(decision.costs);
    return 0;
}

static void fuzz(struct span input)
{
    AUTO_MEMORY_FILE file = {0};
    open_input(&file, input);
    struct service service = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .ledger = ledger_create((struct ledger_settings){policy_create(DEFAULT_POLICY), .hold_ms = 5000})};
    struct error err;
    if (cluster_file_load(service.ledger, file.path, &err) == 0) {
        objects_read(file.path, place_pod, service.ledger, &err);
        struct http_reply reply = {0};
        service.state_cache = state_cache_create(&service);
        int result = serve_state(&service, &(struct http_request){.may_see_pods = true}, &reply, &err);
        assert(result == 0);
        for (size_t i = 0; i < reply.pieces->count; i++)
            buffer_add(&reply.body, reply.pieces->spans[i].iov_base, reply.pieces->spans[i].iov_len);
        assert(is_json((struct span){reply.body.data, reply.body.length}));
        buffer_free(&reply.body);
        pieces_destroy(reply.pieces);
        state_cache_destroy(service.state_cache);
    }
    ledger_destroy(service.ledger);
}
