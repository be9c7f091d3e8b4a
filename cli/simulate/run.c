#include "cli/simulate/run.h"

#include <stdlib.h>

#include "cli/simulate/stock.h"
#include "ledger/decide.h"
#include "ledger/views.h"

static struct policy *create_policy(const char *name)
{
    return strcmp(name, STOCK_POLICY) == 0 ? policy_copy(&policy_stock) : policy_create(name);
}

bool run_knows_policy(const char *name)
{
    struct policy *policy = create_policy(name);
    if (policy)
        policy_destroy(policy);
    return policy != NULL;
}

void run_start(struct run *run, const struct workload *workload, const char *policy)
{
    size_t count = workload->node_count;
    *run = (struct run){
        .workload = workload,
        .rounds_up = strcmp(policy, STOCK_POLICY) == 0,
        .ledger = ledger_create((struct ledger_settings){.policy = create_policy(policy)}),
        .decision = {count, new_array(count, sizeof(uint32_t)), .costs = new_array(count, sizeof(float))},
    };
    for (size_t i = 0; i < count; i++) {
        struct object_name name = manifest_node_name(i);
        ledger_node_seen(run->ledger, name.text, inventory_share(workload->nodes[i].inventory));
        run->decision.nodes[i] = cluster_find(ledger_cluster(run->ledger), key_of(name.text));
    }
}

static bool place(struct run *run, const struct shape *shape, const char *name)
{
    const struct needs *needs = run->rounds_up ? shape->rounded_needs : shape->needs;
    if (!needs)
        return false;
    AUTO_POD pod = {
        name, "default", name, "", "", .nominated_node = "", .reserved_node = "", .needs = needs_copy(needs)};
    return ledger_place(run->ledger, &pod, &run->decision, NULL) != NO_NODE;
}

bool run_fits(struct run *run, const struct shape *shape)
{
    const char *name = "trial";
    bool placed = place(run, shape, name);
    ledger_pod_gone(run->ledger, name);
    return placed;
}

static void count_arrival(struct tally *tally, const struct shape *shape, bool placed)
{
    tally->arrived += shape->amount;
    tally->admitted += placed ? shape->amount : 0;
    tally->pods++;
    tally->dropped_pods += !placed;
    tally->invalid_pods += !shape->needs;
    tally->multi_gpu_pods += shape->spec.cards > 1;
    tally->multi_gpu_admitted += shape->spec.cards > 1 && placed;
    tally->allocated_summed += (double)tally->allocated;
}

void run_event(struct run *run, const struct event *event)
{
    const struct shape *shape = &run->workload->shapes[event->shape];
    struct object_name name = manifest_pod_name(event->pod);
    if (!event->leaves) {
        bool placed = place(run, shape, name.text);
        if (event->counted)
            count_arrival(&run->tally, shape, placed);
        run->tally.allocated += placed ? shape->amount : 0;
    } else if (ledger_pod_gone(run->ledger, name.text)) {
        run->tally.allocated -= shape->amount;
    }
}

void run_end(struct run *run)
{
    ledger_destroy(run->ledger);
    free(run->decision.nodes);
    free(run->decision.costs);
}
