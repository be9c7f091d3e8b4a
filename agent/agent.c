/* gpupack agent: reads the options, and keeps the Node's two annotations true for as long as its container can. */
#include <stdio.h>
#include <stdlib.h>

#include "agent/agent.h"
#include "agent/holdings.h"
#include "agent/machine.h"
#include "agent/own_node.h"
#include "api/node/node.h"
#include "api/node/report.h"
#include "base/backoff.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "base/options.h"
#include "base/threads.h"

enum {
    POLL_MS = 250, /* a first sharer's bind waits for its holder to be reported */
    MOST_BACKOFF_MS = 8000,
};

struct agent {
    const char *node_name, *kubeconfig, *print;
    struct machine machine;
    struct holdings holdings;
    struct own_node own;
    struct backoff next_write;
};

static void read_options(struct agent *agent, int argc, char **argv)
{
    agent->machine.proc = "/proc";
    agent->holdings.socket_path = "/var/lib/kubelet/pod-resources/kubelet.sock";
    const struct option_spec options[] = {
        {"node", "NAME", &agent->node_name, "this machine's Node (default: $NODE_NAME)", 0},
        {"kubeconfig", "FILE", &agent->kubeconfig, "credentials to use in place of the pod's own", 0},
        {"pod-resources", "SOCKET", &agent->holdings.socket_path, "the kubelet's", 0},
        {"proc", "DIR", &agent->machine.proc, "the host's /proc", 0},
        {"print", NULL, &agent->print, "print the inventory and exit, with no Kubernetes", 0},
    };
    options_parse(&(struct command_spec){"agent", NULL, "Reports this machine's GPUs, and who uses them, on its Node.",
                                         options, ARRAY_LEN(options)},
                  argc, argv);
    if (agent->print)
        return;
    const char *name = agent->node_name = agent->node_name ? agent->node_name : getenv("NODE_NAME");
    if (!name || !*name)
        usage_error("give --node, or set NODE_NAME");
    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
        usage_error("--node must be a Node's name, not \"%s\"", name);
}

static int print_inventory(struct machine *machine, struct error *err)
{
    json_auto_t *document = machine_read_once(machine, err);
    if (!document)
        return -1;
    json_dumpf(document, stdout, JSON_INDENT(2));
    return puts("") < 0 || fflush(stdout) != 0 ? error_set(err, "cannot write to standard output") : 0;
}

/* Takes the document over; NULL adds nothing. */
static void add_annotation(json_t *annotations, const char *key, json_t *document)
{
    if (document)
        json_object_set_new(annotations, key, tree_as_string(document));
    json_decref(document);
}

static void publish(struct agent *agent, const json_t *node)
{
    json_auto_t *annotations = json_object();
    add_annotation(annotations, INVENTORY_ANNOTATION, machine_inventory(&agent->machine, node));
    add_annotation(annotations, REPORT_ANNOTATION,
                   holdings_report(&agent->holdings, agent->machine.usage, agent->machine.measured));
    struct error err;
    if (own_node_annotate(&agent->own, node, annotations, &err) == 0) {
        agent->next_write = (struct backoff){0};
        return;
    }
    log_warn("cannot write the Node", "error", err.text);
    backoff_extend(&agent->next_write, clock_ms(), POLL_MS, MOST_BACKOFF_MS);
}

static enum next_step poll_once(struct agent *agent, struct error *why)
{
    json_auto_t *node = own_node_get(&agent->own);
    if (!node)
        return STEP_GO_ON;
    enum next_step step = machine_poll(&agent->machine, node, why);
    if (agent->machine.survey.uuids)
        holdings_poll(&agent->holdings, node, agent->machine.survey.uuids);
    if (step != STEP_GO_ON || clock_ms() >= agent->next_write.due_ms)
        publish(agent, node);
    return step;
}

static int run(struct agent *agent, struct error *err)
{
    sigset_t stop_signals = block_stop_signals();
    signal(SIGPIPE, SIG_IGN);

    driver_note_module(&agent->machine.driver, agent->machine.proc);
    struct kube_client *client = kube_client_create(agent->kubeconfig, 1, err);
    if (!client)
        return -1;
    log_info("agent started", "node", agent->node_name);
    own_node_watch(&agent->own, client, agent->node_name);
    enum next_step step;
    do
        step = poll_once(agent, err);
    while (step == STEP_GO_ON &&
           sigtimedwait(&stop_signals, NULL, &(struct timespec){.tv_nsec = POLL_MS * 1000000L}) < 0);
    own_node_stop(&agent->own);
    kube_client_destroy(client);
    if (step == STEP_RESTART)
        log_info("exiting, so that the kubelet starts a new container", "reason", err->text);
    return step == STEP_FAIL ? -1 : 0;
}

int command_agent(int argc, char **argv)
{
    struct agent agent = {0};
    read_options(&agent, argc, argv);
    struct error err;
    bool failed = (agent.print ? print_inventory(&agent.machine, &err) : run(&agent, &err)) < 0;
    if (failed && agent.print)
        fprintf(stderr, "gpupack: %s\n", err.text);
    else if (failed)
        log_error("cannot go on", "error", err.text);
    holdings_free(&agent.holdings);
    machine_free(&agent.machine);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
