/* gpupack serve: reads the options, starts the threads, and stops them on a signal. */
#include <ctype.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "api/base/log.h"
#include "extender/cluster_file.h"
#include "extender/commands.h"
#include "extender/options.h"
#include "extender/serve/leader.h"
#include "extender/serve/listeners.h"

enum {
    MAX_API_CALLS = 32
};

struct settings {
    struct listener_settings listeners;
    struct leader_settings leader;
    struct leadership *leadership;
    const char *kubeconfig, *cluster, *device_prefix;
    struct policy *policy;
    int64_t hold_ms;
    size_t plan_ahead;
    bool shortlist;
};

static struct settings read_settings(int argc, char **argv)
{
    struct settings settings = {.listeners.listen = "127.0.0.1:8888",
                                .leader.lease = "kube-system/gpupack",
                                .device_prefix = "runtime.nvidia.com/gpu="};
    const char *policy = DEFAULT_POLICY, *hold_seconds = "5", *log_level = "info";
    const char *plan_ahead = "64", *shortlist = NULL;
    const struct option_spec options[] = {
        {"listen", "HOST:PORT", &settings.listeners.listen, "for kube-scheduler; loopback, or else mutual TLS", 0},
        {"status-listen", "HOST:PORT", &settings.listeners.status_listen, "for the read-only endpoints", 0},
        {"tls-cert", "FILE", &settings.listeners.tls_cert, "serve HTTPS with this certificate", 0},
        {"tls-key", "FILE", &settings.listeners.tls_key, "its key", 0},
        {"client-ca", "FILE", &settings.listeners.client_ca, "callers of --listen need a certificate from this CA", 0},
        {"lease", "NAMESPACE/NAME", &settings.leader.lease, "the Lease that replicas lead by", 0},
        {"scheduler-lease", "NAMESPACE/NAME", &settings.leader.scheduler_lease,
         "lead only while this host's kube-scheduler holds it", 0},
        {"host", "NAME", &settings.leader.host, "this host's name in both leases, if not the real one", 0},
        {"kubeconfig", "FILE", &settings.kubeconfig, "credentials to use in place of the pod's own", 0},
        {"cluster", "FILE", &settings.cluster, "serve these saved nodes and pods, with no Kubernetes", 0},
        {"policy", "NAME", &policy, POLICY_NAMES, 0},
        {"hold-seconds", "N", &hold_seconds, "how long filter keeps room for a pod's bind", 0},
        {"plan-ahead", "PODS", &plan_ahead, "how many queued pods to nominate nodes for; 0 for none", 0},
        {"shortlist", NULL, &shortlist, "filter passes only the best node; for the last extender only", 0},
        {"device-prefix", "TEXT", &settings.device_prefix, "goes before each UUID in NVIDIA_VISIBLE_DEVICES", 0},
        {"log-level", "LEVEL", &log_level, "debug, info, warn or error", 0},
    };
    options_parse(
        &(struct command_spec){"serve", NULL, "Runs the kube-scheduler extender.", options, ARRAY_LEN(options)}, argc,
        argv);
    if (settings.kubeconfig && settings.cluster)
        usage_error("give --kubeconfig or --cluster, not both");
    struct error err;
    if (listeners_check(&settings.listeners, &err) < 0)
        usage_error("%s", err.text);
    settings.policy = policy_create(policy);
    if (!settings.policy)
        usage_error("--policy must be " POLICY_NAMES ", not \"%s\"", policy);
    if (log_set_level(log_level) < 0)
        usage_error("--log-level must be debug, info, warn or error, not \"%s\"", log_level);
    for (const char *at = settings.device_prefix; *at; at++)
        if (!isgraph((unsigned char)*at) || *at == ',')
            usage_error("--device-prefix must be ASCII with no comma or space");
    settings.hold_ms = 1000 * option_number("hold-seconds", hold_seconds, 0, 600);
    settings.plan_ahead = option_number("plan-ahead", plan_ahead, 0, 1000);
    settings.shortlist = shortlist;
    settings.leadership = leadership_create(&settings.leader, &err);
    if (!settings.leadership)
        usage_error("%s", err.text);
    return settings;
}

static void tune_process(void)
{
    /* Large request buffers are reused, not mapped afresh, and a burst of connections does not multiply the heap. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    mallopt(M_ARENA_MAX, 2);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
}

static int open_cluster(struct service *service, const struct settings *settings, struct error *err)
{
    if (settings->cluster) {
        service->nodes_synced = service->pods_synced = true;
        return cluster_file_load(service->ledger, settings->cluster, err);
    }
    service->ledger->plans.most = settings->plan_ahead;
    service->kube = kube_client_create(settings->kubeconfig, MAX_API_CALLS, err);
    return service->kube ? 0 : -1;
}

static int run(struct service *service, const struct settings *settings, struct error *err)
{
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);

    struct listeners *listeners = listeners_start(&settings->listeners, service, err);
    if (!listeners)
        return -1;
    void *(*const jobs[])(void *) = {keep_house, lead,     fence_terms, sync_nodes, sync_pods,
                                     evict,      nominate, nominate,    nominate,   nominate};
    pthread_t threads[ARRAY_LEN(jobs)];
    size_t count = service->kube ? ARRAY_LEN(jobs) : 1;
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, jobs[i], service) != 0)
            abort();

    int signal_number;
    sigwait(&stop_signals, &signal_number);
    log_info("stopping");
    service->stopping = true;
    leader_wake(service);
    pthread_cond_broadcast(&service->plans_due);
    /* The leader's thread goes first, since it needs the client to give up its lease. */
    if (service->kube) {
        pthread_join(threads[1], NULL);
        kube_client_stop(service->kube);
    }
    for (size_t i = 0; i < count; i++)
        if (jobs[i] != lead)
            pthread_join(threads[i], NULL);
    listeners_stop(listeners);
    return 0;
}

int command_serve(int argc, char **argv)
{
    struct settings settings = read_settings(argc, argv);
    tune_process();
    struct service service = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .plans_due = PTHREAD_COND_INITIALIZER,
        .leadership = settings.leadership,
        .shortlist = settings.shortlist,
        .ledger = ledger_create(settings.policy, settings.hold_ms),
        .device_prefix = settings.device_prefix,
    };
    struct error err;
    bool failed = open_cluster(&service, &settings, &err) < 0 || run(&service, &settings, &err) < 0;
    if (failed)
        log_error("cannot start", "error", err.text);
    leadership_destroy(service.leadership);
    kube_client_destroy(service.kube);
    buffer_free(&service.ready_scores.reply);
    ledger_destroy(service.ledger);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
