/* The explain command. */
#include <stdlib.h>

#include "api/pod/workloads.h"
#include "base/json/tree.h"
#include "cli/commands.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "report/explain.h"
#include "report/explanation.h"

/* The ledger forgets such a pod. NULL if it has not finished. */
static json_t *answer_if_finished(const json_t *pod)
{
    const char *phase = tree_text(pod, "status", "phase");
    if (strcmp(phase, "Succeeded") != 0 && strcmp(phase, "Failed") != 0)
        return NULL;
    json_t *answer = explanation_tree((struct explanation){0});
    json_object_update_new(answer, json_pack("{s:s, s:o}", "state", "finished", "why",
                                             explain_text("its phase is %s, so it holds no GPU", phase)));
    return answer;
}

static json_t *ask_file(const struct source *source, const char *namespace, const char *name)
{
    tree_each_item (pod, source->pods) {
        if (strcmp(tree_text(pod, "metadata", "name"), name) != 0 || strcmp(object_namespace(pod), namespace) != 0)
            continue;
        json_t *finished = answer_if_finished(pod);
        if (finished)
            return finished;
        json_auto_t *admissible = pod_as_admitted(pod);
        bool *admitted = source_admitted_nodes(source, admissible);
        json_t *answer =
            explanation_tree(explanation_of(source->ledger, ledger_uid_of(source->ledger, namespace, name), admitted));
        explanation_add_message(answer, pod);
        free(admitted);
        return answer;
    }
    return explanation_tree((struct explanation){0});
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
    json_t *finished = answer_if_finished(pod);
    if (finished)
        return finished;
    AUTO_BUFFER path = {0};
    buffer_add_url_part(&path, "/explain?uid=", tree_text(pod, "metadata", "uid"));
    json_t *answer = source_get(source, path.data, err);
    if (answer)
        explanation_add_message(answer, pod);
    return answer;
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
static void print_unasked(const json_t *answer)
{
    terminal_line("%s/%s is pending, and kube-scheduler says: %s", tree_text(answer, "namespace"),
                  tree_text(answer, "name"), tree_text(answer, "schedulerMessage"));
    terminal_line("%s", "");
    terminal_line("gpupack has not been asked about it. Leaving selectors and taints aside: %s",
                  tree_text(answer, "why"));
    terminal_reasons(answer);
}

static void print_answer(const json_t *answer)
{
    if (json_is_false(tree_get(answer, "asked")) && tree_get(answer, "schedulerMessage")) {
        print_unasked(answer);
        return;
    }
    const char *node = tree_text(answer, "node"), *state = tree_text(answer, "state");
    terminal_line("%s/%s is %s%s%s: %s", tree_text(answer, "namespace"), tree_text(answer, "name"), state,
                  *node ? " on " : "", node, tree_text(answer, "why"));
    tree_each_item (device, tree_get(answer, "devices"))
        terminal_line("  %s", tree_string_or_empty(device));
    terminal_reasons(answer);
    const char *message = tree_text(answer, "schedulerMessage");
    if (!*message && !tree_number(answer, "fittingNodes"))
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
    json_auto_t *answer = ask(&source, namespace, name, &err);
    if (!answer)
        return terminal_fail(&err);
    if (!tree_get(answer, "why")) {
        error_format(&err, "gpupack knows of no unfinished pod \"%s\" in namespace \"%s\"; -n chooses the namespace",
                     name, namespace);
        return terminal_fail(&err);
    }
    json_object_set_new(answer, "namespace", explain_text("%s", namespace));
    json_object_set_new(answer, "name", explain_text("%s", name));
    (source.json ? terminal_json : print_answer)(answer);
    return terminal_finish(EXIT_SUCCESS);
}
