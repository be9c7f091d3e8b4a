/* Starts gpupack's threads as `gpupack serve` does, each on a fiber, and plays the runner and the HTTP server. */
#include "tests/simulation/replica.h"

#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>

#include "extender/controllers/controllers.h"
#include "extender/leader/leader.h"
#include "extender/routes.h"
#include "tests/simulation/checks.h"

enum {
    HOLD_MS = 5000,
    PLAN_AHEAD = 4,
    IDLE_MS = 200, /* longer than the runner's, so that work piles up */
    PAUSE_MS = 1000,
    RESTART_MS = 2000,
};

struct thread {
    struct replica *replica;
    void *(*run)(void *service);
    const struct controller *controller;
};

static void leave(struct replica *replica)
{
    if (--replica->users)
        return;
    struct service *service = &replica->service;
    leadership_destroy(service->leadership);
    fence_free(&service->fence);
    buffer_free(&service->ready_scores.reply);
    ledger_destroy(service->ledger);
    free(replica);
}

struct evidence_age replica_evidence(struct replica *replica)
{
    return (struct evidence_age){.pods = feed_position(&replica->feeds[KIND_POD]),
                                 .nodes = feed_position(&replica->feeds[KIND_NODE]),
                                 .budgets = feed_position(&replica->feeds[KIND_BUDGET]),
                                 .began = sim.version};
}

static void take_steps(struct replica *replica, const struct controller *controller)
{
    while (!replica->service.stopping) {
        REST_ON(replica_evidence(replica));
        enum step step = controller_step(controller, &replica->service);
        if (step != STEP_IDLE)
            check_ledger(replica);
        /* Together, a controller's threads look for work about as often as one would. */
        int pauses_ms[] = {[STEP_IDLE] = IDLE_MS * controller->most_at_once, [STEP_DONE] = 3, [STEP_FAULT] = PAUSE_MS};
        fiber_sleep(1 + random_below(pauses_ms[step]));
    }
}

static void restart(void *host)
{
    if (!sim.over)
        replica_start(*(int *)host);
}

static void die(struct replica *replica)
{
    static int hosts[HOSTS] = {0, 1};
    replica->dead = true;
    replica->service.stopping = true;
    sim.replicas[replica->host] = NULL;
    time_after(random_below(RESTART_MS), restart, &hosts[replica->host]);
}

static void run_thread(void *context)
{
    struct thread thread = *(struct thread *)context;
    free(context);
    if (thread.run)
        thread.run(&thread.replica->service);
    else
        take_steps(thread.replica, thread.controller);
    if (thread.run == lead && !thread.replica->dead)
        die(thread.replica);
    leave(thread.replica);
}

static void start_thread(struct thread thread)
{
    struct thread *copy = NEW(struct thread);
    *copy = thread;
    thread.replica->users++;
    fiber_start(thread.replica->host, run_thread, copy);
}

void replica_start(int host)
{
    struct replica *replica = sim.replicas[host] = NEW(struct replica);
    replica->host = host;
    snprintf(replica->host_name, sizeof replica->host_name, "host-%d", host);
    struct leader_settings settings = {"gpupack/gpupack", "gpupack/gpupack-scheduler", replica->host_name};
    struct error err;
    struct service *service = &replica->service;
    *service = (struct service){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .ledger = ledger_create((struct ledger_settings){policy_create(DEFAULT_POLICY), HOLD_MS, PLAN_AHEAD,
                                                         .holder_namespace = HOLDER_NAMESPACE}),
        .kube = (struct kube_client *)replica,
        .leadership = leadership_create(&settings, &err),
        .address = "127.0.0.1:8888",
        .device_prefix = "",
        .holders = {.namespace = HOLDER_NAMESPACE, .image = "pause", .cpu_limit = "0", .memory_limit = "32Mi"},
    };
    EXPECT(service->leadership, "%s", err.text);

    void *(*const jobs[])(void *) = {lead, sync_nodes, sync_pods, sync_budgets};
    for (size_t i = 0; i < ARRAY_LEN(jobs); i++)
        start_thread((struct thread){replica, .run = jobs[i]});
    for (size_t i = 0; i < controller_count; i++)
        for (int copy = 0; controller_is_needed(&controllers[i], service) && copy < controllers[i].most_at_once; copy++)
            start_thread((struct thread){replica, .controller = &controllers[i]});
}

void replica_stop(int host, bool cleanly)
{
    struct replica *replica = sim.replicas[host];
    TRACE("gpupack on host %d %s", host, cleanly ? "stops" : "is killed");
    if (replica && cleanly)
        replica->service.stopping = true;
    else if (replica)
        die(replica);
}

json_t *replica_post(int host, const char *verb, json_t *body, struct evidence_age *evidence)
{
    AUTO_BUFFER text = {0};
    tree_write(body, &text);
    json_decref(body);
    struct replica *replica = sim.replicas[host];
    if (!replica)
        return NULL;
    replica->users++;
    REST_ON(replica_evidence(replica));
    if (evidence)
        *evidence = rested_on;
    struct http_reply reply = {.status = MHD_HTTP_OK};
    route_verbs(&(struct gate){.service = &replica->service},
                &(struct http_request){.method = "POST", .path = verb, .body = {text.data, text.length}}, &reply);
    check_ledger(replica);
    TRACE("  %s on host %d gives %s", verb, host, reply.body.data ?: "nothing");
    json_t *answer = NULL;
    if (!replica->dead && reply.status == MHD_HTTP_OK)
        EXPECT((answer = json_loadb(reply.body.data, reply.body.length, 0, NULL)), "%s gave no JSON", verb);
    buffer_free(&reply.body);
    leave(replica);
    return answer;
}
