#include "extender/settings.h"

#include <ctype.h>

#include "base/log.h"
#include "base/options.h"

static void check_device_form(const struct settings *settings)
{
    for (const char *at = settings->device_prefix; *at; at++)
        if (!isgraph((unsigned char)*at) || *at == ',')
            usage_error("--device-prefix must be ASCII with no comma or space");
    if (settings->listeners.webhook.admission.cdi_annotations && !strchr(settings->device_prefix, '='))
        usage_error("--cdi-annotations needs a CDI kind in --device-prefix, such as nvidia.com/gpu=");
}

static void finish_holders(struct holder_settings *holders, const char *user)
{
    const char *namespace = holders->namespace;
    if (!*namespace || namespace[strspn(namespace, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        usage_error("--holder-namespace must be a namespace's name, not \"%s\"", namespace);
    if (user)
        holders->user = *user ? (int64_t)option_number("holder-user", user, 1, INT32_MAX) : 0;
    struct error err;
    if (holder_settings_check(holders, &err) < 0)
        usage_error("%s", err.text);
}

struct settings settings_read(int argc, char **argv)
{
    struct settings settings = {.listeners.listen = "127.0.0.1:8888",
                                .leader.lease = "kube-system/gpupack",
                                .holders = holder_defaults(),
                                .device_prefix = "runtime.nvidia.com/gpu="};
    const char *policy = DEFAULT_POLICY, *hold_seconds = "5", *log_level = "info", *holder_user = NULL;
    const char *plan_ahead = "64", *shortlist = NULL, *no_borrowing = NULL, *cdi_annotations = NULL;
    const char *overuse_seconds = "30", *no_backstop = NULL;
    const char *no_limiter = NULL, *driver_limit = NULL;
    struct webhook_settings *webhook = &settings.listeners.webhook;
    webhook->admission = (struct admission_settings){
        .scheduler_name = "gpupack", .runtime_class = "nvidia", .tolerations = "nvidia.com/gpu"};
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
        {"no-borrowing", NULL, &no_borrowing, "do not share cards of nodes that the device plugin serves", 0},
        {"backstop-seconds", "N", &overuse_seconds, "evict a pod that keeps a neighbour's GPU memory this long", 0},
        {"no-backstop", NULL, &no_backstop, "evict no pod for that", 0},
        {"holder-namespace", "NAME", &settings.holders.namespace, "for the pods that hold borrowed cards", 0},
        {"holder-image", "IMAGE", &settings.holders.image, "their image, which must do nothing for ever", 0},
        {"holder-priority-class", "NAME", &settings.holders.priority_class, "their PriorityClass", 0},
        {"holder-cpu-limit", "QUANTITY", &settings.holders.cpu_limit, "their CPU limit; 0 for none", 0},
        {"holder-memory-limit", "QUANTITY", &settings.holders.memory_limit, "their memory limit", 0},
        {"holder-pull-secrets", "NAMES", &settings.holders.pull_secrets, "for their image, split by commas", 0},
        {"holder-labels", "KEY=VALUE[,...]", &settings.holders.labels, "more labels for them", 0},
        {"holder-user", "UID", &holder_user, "their user, if not 65534; empty to let the cluster choose", 0},
        {"device-prefix", "TEXT", &settings.device_prefix, "goes before each UUID in NVIDIA_VISIBLE_DEVICES", 0},
        {"cdi-annotations", NULL, &cdi_annotations, "also name the devices to NVIDIA's NRI plugin", 0},
        {"webhook-listen", "HOST:PORT", &webhook->listen, "serve the admission webhook, with HTTPS", 0},
        {"webhook-name", "NAME", &webhook->configuration, "its MutatingWebhookConfiguration", 0},
        {"webhook-secret", "NAMESPACE/NAME", &webhook->secret, "the Secret in which replicas share its CA", 0},
        {"scheduler-name", "NAME", &webhook->admission.scheduler_name, "the webhook sends GPU pods to it", 0},
        {"runtime-class", "NAME", &webhook->admission.runtime_class, "for pods with gpupack resources; or empty", 0},
        {"tolerations", "KEY[,KEY]", &webhook->admission.tolerations, "taints that GPU pods tolerate; or empty", 0},
        {"limiter-dir", "FOLDER", &settings.limiter_dir, "give fractions the limiter from here, as lib/gpupack has it",
         0},
        {"no-limiter", NULL, &no_limiter, "the webhook adds it to no more pods", 0},
        {"driver-limit", NULL, &driver_limit, "also have NVIDIA's driver limit fractions; needs driver 615", 0},
        {"log-level", "LEVEL", &log_level, "debug, info, warn or error", 0},
    };
    options_parse(
        &(struct command_spec){"serve", NULL, "Runs the kube-scheduler extender.", options, ARRAY_LEN(options)}, argc,
        argv);
    if (settings.kubeconfig && settings.cluster)
        usage_error("give --kubeconfig or --cluster, not both");
    if (webhook->listen && settings.cluster)
        usage_error("--webhook-listen needs an API server, so it cannot go with --cluster");
    if (settings.limiter_dir && settings.cluster)
        usage_error("--limiter-dir needs an API server, so it cannot go with --cluster");
    struct error err;
    if (listeners_check(&settings.listeners, &err) < 0)
        usage_error("%s", err.text);
    settings.policy = policy_create(policy);
    if (!settings.policy)
        usage_error("--policy must be " POLICY_NAMES ", not \"%s\"", policy);
    if (log_set_level(log_level) < 0)
        usage_error("--log-level must be debug, info, warn or error, not \"%s\"", log_level);
    webhook->admission.cdi_annotations = cdi_annotations;
    webhook->admission.limiter = settings.limiter_dir && !no_limiter;
    webhook->admission.driver_limit = driver_limit;
    check_device_form(&settings);
    settings.hold_ms = 1000 * option_number("hold-seconds", hold_seconds, 0, 600);
    settings.plan_ahead = option_number("plan-ahead", plan_ahead, 0, 1000);
    settings.overuse_ms = no_backstop ? 0 : 1000 * option_number("backstop-seconds", overuse_seconds, 1, 86400);
    settings.shortlist = shortlist;
    settings.borrowing = !no_borrowing;
    finish_holders(&settings.holders, holder_user);
    settings.leadership = leadership_create(&settings.leader, &err);
    if (!settings.leadership)
        usage_error("%s", err.text);
    return settings;
}
