/* The explain command. */
#include <stdlib.h>

#include "api/pod/workloads.h"
#include "base/json/tree.h"
#include "cli/commands.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "cli/verdict.h"
#include "report/explain.h"

/* The ledger forgets such a pod. NULL if it has not finished. */
static json_t *verdict_if_finished(const json_t *pod)
{
    const char *phase = tree_text(pod, "status", "phase");
    if (strcmp(phase, "Succeeded") != 0 && strcmp(phase, "Failed") != 0)
        return NULL;
    json_t *verdict = verdict_of(NULL, NULL, NULL);
    json_object_update_new(verdict, json_pack("{s:s, s:o}", "state", "finished", "why",
                                              explain_text("its phase is %s, so it holds no GPU", phase)));
    return verdict;
}

static json_t *ask_file(const struct source *source, const char *namespace, const char *name)
{
    size_t i;
    json_t *pod;
    json_array_foreach (source->pods, i, pod) {
        if (strcmp(tree_text(pod, "metadata", "name"), name) != 0 || strcmp(object_namespace(pod), namespace) != 0)
            continue;
        json_t *finished = verdict_if_finished(pod);
        if (finished)
            return finished;
        json_auto_t *admissible = pod_as_admitted(pod);
        bool *admitted = verdict_admitted_nodes(source->ledger, source->nodes, admissible);
        json_t *verdict = verdict_of(source->ledger, verdict_find_by_name(source->ledger, namespace, name), admitted);
        verdict_add_message(verdict, pod);
        free(admitted);
        return verdict;
    }
    return verdict_of(source->ledger, NULL, NULL);
}

/* The user's own credentials read the pod, and its UID shows gpupack that they could. */
static json_t *ask_cluster(const struct source *source, const char *namespace, const char *name, struct error *err)
{
    char *pod_path = kube_pod_path(namespace, name, NULL);
    json_auto_t *pod = source_get_object(source, pod_path, err);
    free(pod_path);
    if (!pod) {
        error_format_context(err, "pod %s/%s (-n chooses the namespace)", namespace, name);
        return NULL;
    }
    json_t *finished = verdict_if_finished(pod);
    if (finished)
        return finished;
    AUTO_BUFFER path = {0};
    buffer_add_url_part(&path, "/explain?uid=", tree_text(pod, "metadata", "uid"));
    json_t *verdict = source_get(source, path.data, err);
    if (verdict)
        verdict_add_message(verdict, pod);
    return verdict;
}

static json_t *ask(const struct source *source, const char *namespace, const char *name, struct error *err)
{
    if (source->ledger)
        return ask_file(source, namespace, name);
    if (source->kube)
        return ask_cluster(source, namespace, name, err);
    AUTO_BUFFER path = {0};
    buffer_add_url_part(&path, "/explain?namespace=", namespace);
    buffer_add_url_part(&path, "&name=", name);
    return source_get(source, path.data, err);
}

/* kube-scheduler turned the pod down before it came to gpupack, which keeps no node labels or taints. */
static void print_unasked(const json_t *verdict)
{
    terminal_line("%s/%s is pending, and kube-scheduler says: %s", tree_text(verdict, "namespace"),
                  tree_text(verdict, "name"), tree_text(verdict, "schedulerMessage"));
    terminal_line("%s", "");
    terminal_line("gpupack has not been asked about it. Leaving selectors and taints aside: %s",
                  tree_text(verdict, "why"));
    verdict_print_reasons(verdict);
}

static void print_verdict(const json_t *verdict)
{
    if (json_is_false(tree_get(verdict, "asked")) && tree_get(verdict, "schedulerMessage")) {
        print_unasked(verdict);
        return;
    }
    const char *node = tree_text(verdict, "node"), *state = tree_text(verdict, "state");
    terminal_line("%s/%s is %s%s%s: %s", tree_text(verdict, "namespace"), tree_text(verdict, "name"), state,
                  *node ? " on " : "", node, tree_text(verdict, "why"));
    size_t i;
    json_t *device;
    json_array_foreach (tree_get(verdict, "devices"), i, device)
        terminal_line("  %s", tree_string_or_empty(device));
    verdict_print_reasons(verdict);
    const char *message = tree_text(verdict, "schedulerMessage");
    if (!*message && !json_integer_value(tree_get(verdict, "fittingNodes")))
        return;
    terminal_line("%s", "");
    if (*message)
        terminal_line("kube-scheduler says: %s", message);
    else
        terminal_line("No message from kube-scheduler is at hand. Check the pod's spec.schedulerName and its events.");
}

int command_explain(int argc, char **argv)
{
    AUTO_SOURCE source = {0};
    const char *namespace = NULL;
    const struct option_spec options[] = {
        {"namespace", "NAME", &namespace, "the pod's namespace (default: the kubeconfig's, or default)", 'n'},
        SOURCE_OPTIONS(source),
    };
    const struct command_spec command = {"explain", "POD", "Says why a pod is where it is, or still pending.", options,
                                         ARRAY_LEN(options)};
    int first = options_parse(&command, argc, argv);
    if (first + 1 != argc || !*argv[first])
        usage_error("name one pod; see gpupack explain --help");
    const char *name = after_prefix(argv[first], "pod/") ? argv[first] + strlen("pod/") : argv[first];

    struct error err;
    if (source_open(&source, &err) < 0)
        return terminal_fail(&err);
    if (!namespace)
    namespace = source.kube && kube_client_namespace(source.kube) ? kube_client_namespace(source.kube) : "default";
    json_auto_t *verdict = ask(&source, namespace, name, &err);
    if (!verdict)
        return terminal_fail(&err);
    if (!tree_get(verdict, "why")) {
        error_format(&err, "gpupack knows of no unfinished pod \"%s\" in namespace \"%s\"; -n chooses the namespace",
                     name, namespace);
        return terminal_fail(&err);
    }
    json_object_set_new(verdict, "namespace", explain_text("%s", namespace));
    json_object_set_new(verdict, "name", explain_text("%s", name));
    (source.json ? terminal_json : print_verdict)(verdict);
    return terminal_finish(EXIT_SUCCESS);
}
