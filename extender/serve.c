/* gpupack serve: starts the threads, and stops them on a signal. */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/log.h"
#include "extender/cluster_file.h"
#include "extender/controllers/runner.h"
#include "extender/delivery/delivery.h"
#include "extender/dra.h"
#include "extender/serve.h"
#include "extender/settings.h"
#include "extender/status/state_cache.h"

enum {
    MAX_API_CALLS = 32
};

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
    service->ledger = ledger_create((struct ledger_settings){
        .policy = settings->policy,
        .hold_ms = settings->hold_ms,
        .overuse_ms = settings->overuse_ms,
        .no_borrowing = !settings->borrowing,
        .plan_ahead = settings->cluster ? 0 : settings->plan_ahead,
        .holder_namespace = settings->cluster ? NULL : settings->holders.namespace,
    });
    if (settings->cluster) {
        service->nodes_synced = service->pods_synced = true;
        return cluster_file_load(service->ledger, settings->cluster, err);
    }
    if (settings->limiter_dir) {
        service->delivery = delivery_create(settings->limiter_dir, err);
        if (!service->delivery)
            return -1;
    }
    service->holders = settings->holders;
    service->dra_unlisted = DRA_KINDS;
    service->kube = kube_client_create(settings->kubeconfig, MAX_API_CALLS, err);
    return service->kube ? 0 : -1;
}

static int run(struct service *service, const struct settings *settings, struct error *err)
{
    sigset_t stop_signals = block_stop_signals();

    struct listeners *listeners = listeners_start(&settings->listeners, service, err);
    if (!listeners)
        return -1;
    runner_start(service->runner);
    void *(*const jobs[])(void *) = {lead,        sync_nodes,  sync_pods,       sync_budgets,
                                     sync_slices, sync_claims, sync_config_maps};
    pthread_t threads[ARRAY_LEN(jobs)];
    size_t count = service->kube ? ARRAY_LEN(jobs) : 0;
    for (size_t i = 0; i < count; i++)
        threads[i] = thread_start(jobs[i], service);

    int signal_number;
    sigwait(&stop_signals, &signal_number);
    log_info("stopping");
    service->stopping = true;
    leader_wake(service);
    /* The leader's thread goes first, since it needs the client to give up its lease. */
    if (count) {
        pthread_join(threads[0], NULL);
        kube_client_stop(service->kube);
    }
    for (size_t i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    runner_stop(service->runner);
    listeners_stop(listeners);
    return 0;
}

int command_serve(int argc, char **argv)
{
    struct settings settings = settings_read(argc, argv);
    tune_process();
    struct service service = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .leadership = settings.leadership,
        .shortlist = settings.shortlist,
        .device_prefix = settings.device_prefix,
        .cdi_annotations = settings.listeners.webhook.admission.cdi_annotations,
    };
    service.state_cache = state_cache_create(&service);
    service.runner = runner_create(&service);
    struct error err;
    bool failed = open_cluster(&service, &settings, &err) < 0 || run(&service, &settings, &err) < 0;
    if (failed)
        log_error("cannot start", "error", err.text);
    runner_destroy(service.runner);
    leadership_destroy(service.leadership);
    delivery_destroy(service.delivery);
    fence_free(&service.fence);
    kube_client_destroy(service.kube);
    buffer_free(&service.ready_scores.reply);
    state_cache_destroy(service.state_cache);
    ledger_destroy(service.ledger);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
