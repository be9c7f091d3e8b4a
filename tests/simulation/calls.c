/* Bindings: the protocol of extender/verbs/bind.c, cut into steps wherever that waits or lets go of the lock. */
#include <stdio.h>

#include "tests/simulation/simulation.h"

enum {
    MAX_ATTEMPTS = 4
};

static struct call *spare_call(struct replica *replica)
{
    for (size_t i = 0; replica && i < MAX_CALLS; i++)
        if (replica->calls[i].stage == STAGE_OVER)
            return &replica->calls[i];
    return NULL;
}

static void stop_waiting(struct simulation *sim, const struct call *call)
{
    for (size_t i = 0; i < MAX_FLIGHTS; i++)
        if (sim->flights[i].waiter == call)
            sim->flights[i].waiter = NULL;
}

void call_end(struct simulation *sim, struct call *call)
{
    stop_waiting(sim, call);
    json_decref(call->binding);
    json_decref(call->answer);
    *call = (struct call){0};
}

void call_bind(struct simulation *sim, const json_t *pod, const char *node)
{
    struct call *call = spare_call(leader(sim));
    if (!call)
        return;
    struct ledger *ledger = leader(sim)->ledger;
    struct bind_order order = {uid_of(pod),           "default",           name_of(pod), node, "",
                               .now_ms = sim->now_ms, .host_checked = true};
    json_t *annotations;
    struct error unused;
    ledger_expire(ledger, sim->now_ms);
    if (ledger_bind_begin(ledger, &order, &call->ticket, &annotations, &unused) <= 0)
        return;
    call->binding = json_pack("{s:{s:s, s:s, s:o}, s:{s:s}}", "metadata", "name", order.name, "uid", order.uid,
                              "annotations", annotations, "spec", "nodeName", node);
    call->term = sim->term;
    call->stage = STAGE_POST;
}

bool start_settling(struct simulation *sim)
{
    struct call *call = spare_call(leader(sim));
    const struct entry *entry = call ? ledger_take_uncertain(leader(sim)->ledger, &call->ticket) : NULL;
    if (!entry)
        return false;
    call->binding = reference_to(entry);
    call->settling = true;
    call->stage = STAGE_READ;
    return true;
}

static void report(struct simulation *sim, struct ledger *ledger, struct call *call, enum outcome outcome)
{
    ledger_bind_end(ledger, &call->ticket, outcome);
    call_end(sim, call);
}

static void post(struct simulation *sim, struct ledger *ledger, struct call *call)
{
    struct flight *flight = sim->flights;
    while (flight < sim->flights + MAX_FLIGHTS && flight->binding)
        flight++;
    bool throttled = flight == sim->flights + MAX_FLIGHTS || fault_strikes(sim, 20);
    if (call->attempts++ == MAX_ATTEMPTS || call->term != sim->term || throttled) {
        report(sim, ledger, call, OUTCOME_NEVER);
        return;
    }
    *flight = (struct flight){.binding = json_incref(call->binding), .waiter = call};
    snprintf(flight->version, sizeof flight->version, "%s", call->ticket.version);
    call->stage = STAGE_AWAIT;
}

bool deliver_binding(struct simulation *sim)
{
    size_t first = random_below(sim, MAX_FLIGHTS), tried = 0;
    while (tried < MAX_FLIGHTS && !sim->flights[(first + tried) % MAX_FLIGHTS].binding)
        tried++;
    struct flight *flight = &sim->flights[(first + tried) % MAX_FLIGHTS];
    /* One that nobody waits for tends to linger, which is when it does harm. */
    if (!flight->binding || (!flight->waiter && !sim->calm && random_below(sim, 8)))
        return flight->binding;
    bool lost = fault_strikes(sim, 12), lands = !lost && flight_can_land(sim, flight);
    if (lands) {
        sim->landed++;
        pod_patch(sim, flight->binding, json_deep_copy(flight->binding));
        check_not_overbooked(sim, node_of(flight->binding));
    }
    if (flight->waiter) {
        flight->waiter->settling = lost || fault_strikes(sim, 6);
        flight->waiter->stage = lands && !flight->waiter->settling ? STAGE_LANDED : STAGE_READ;
    }
    json_decref(flight->binding);
    *flight = (struct flight){0};
    return true;
}

static void read_pod(struct simulation *sim, struct call *call)
{
    json_decref(call->answer);
    call->answer = fault_strikes(sim, 4) ? NULL : json_incref(pod_now(sim, call->binding) ?: json_null());
    call->stage = STAGE_JUDGE;
}

static void judge(struct simulation *sim, struct ledger *ledger, struct call *call)
{
    if (!call->answer) {
        report(sim, ledger, call, OUTCOME_UNSURE);
    } else if (json_is_null(call->answer)) {
        report(sim, ledger, call, OUTCOME_POD_GONE);
    } else if (*node_of(call->answer)) {
        AUTO_POD pod = {0};
        decode_pod(call->answer, &pod);
        ledger_bind_found(ledger, &call->ticket, &pod);
        call_end(sim, call);
    } else if (strcmp(version_of(call->answer), call->ticket.version) == 0) {
        call->stage = STAGE_TOUCH;
        if (!call->settling || call->touched)
            report(sim, ledger, call, call->settling ? OUTCOME_UNSURE : OUTCOME_NEVER);
    } else {
        snprintf(call->ticket.version, sizeof call->ticket.version, "%s", version_of(call->answer));
        call->stage = STAGE_POST;
        if (call->settling)
            report(sim, ledger, call, OUTCOME_NEVER);
    }
}

static void advance(struct simulation *sim, struct ledger *ledger, struct call *call)
{
    switch (call->stage) {
    case STAGE_POST:
        post(sim, ledger, call);
        break;
    case STAGE_AWAIT:
        if (!fault_strikes(sim, 4))
            break;
        stop_waiting(sim, call);
        call->settling = true;
        call->stage = STAGE_READ;
        break;
    case STAGE_LANDED:
        report(sim, ledger, call, OUTCOME_LANDED);
        break;
    case STAGE_TOUCH:
        call->touched = true;
        if (!fault_strikes(sim, 3))
            pod_wake(sim, call->binding);
        read_pod(sim, call);
        break;
    case STAGE_READ:
        read_pod(sim, call);
        break;
    default:
        judge(sim, ledger, call);
    }
}

bool advance_call(struct simulation *sim)
{
    size_t count = ARRAY_LEN(sim->replicas) * MAX_CALLS, first = random_below(sim, count);
    for (size_t i = first; i < first + count; i++) {
        struct replica *replica = &sim->replicas[i % count / MAX_CALLS];
        if (replica->calls[i % MAX_CALLS].stage != STAGE_OVER) {
            advance(sim, replica->ledger, &replica->calls[i % MAX_CALLS]);
            return true;
        }
    }
    return false;
}
