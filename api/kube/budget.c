#include "api/kube/budget.h"

#include "base/json/tree.h"

static struct requirement *require(struct selector *selector, const char *key, bool negated)
{
    struct requirement *requirement = APPEND(selector->requirements, selector->count);
    *requirement = (struct requirement){.key = key_of(key), .negated = negated};
    return requirement;
}

static void allow(struct requirement *requirement, const json_t *value)
{
    *APPEND(requirement->values, requirement->value_count) = key_of(tree_string_or_empty(value));
}

struct selector selector_decode(const json_t *tree)
{
    struct selector selector = {0};
    /* A missing selector matches no pod, and no pod has a label with no name. */
    if (!tree)
        require(&selector, "", false);
    tree_each_member (key, value, tree_get(tree, "matchLabels"))
        allow(require(&selector, key, false), value);
    tree_each_item (expression, tree_get(tree, "matchExpressions")) {
        const char *test = tree_text(expression, "operator");
        bool negated = strcmp(test, "NotIn") == 0 || strcmp(test, "DoesNotExist") == 0;
        struct requirement *requirement = require(&selector, tree_text(expression, "key"), negated);
        tree_each_item (value, tree_get(expression, "values"))
            allow(requirement, value);
    }
    return selector;
}

struct budget budget_decode(const json_t *tree)
{
    const json_t *selector = tree_get(tree, "spec", "selector"), *status = tree_get(tree, "status");
    json_int_t healthy = tree_number(status, "currentHealthy");
    json_int_t desired = tree_number(status, "desiredHealthy");
    bool current = tree_number(status, "observedGeneration") >= tree_number(tree, "metadata", "generation");
    AUTO_BUFFER text = {0};
    buffer_add_text(&text, "selector ");
    tree_write(selector, &text);
    return (struct budget){
        .key = key_of(tree_text(tree, "metadata", "uid")),
        .namespace_key = key_of(tree_text(tree, "metadata", "namespace")),
        .selector_key = key_of(text.data),
        .selector = selector_decode(selector),
        .allowed = current ? tree_number(status, "disruptionsAllowed") : 0,
        .spares_unready = strcmp(tree_text(tree, "spec", "unhealthyPodEvictionPolicy"), "AlwaysAllow") == 0 ||
                          (healthy >= desired && desired > 0),
    };
}

struct traits *traits_decode(const json_t *pod)
{
    json_t *labels = tree_get(pod, "metadata", "labels");
    struct traits *traits = new_array(1, sizeof *traits + json_object_size(labels) * sizeof(struct pod_label));
    tree_each_member (key, value, labels)
        traits->labels[traits->label_count++] = (struct pod_label){key_of(key), key_of(tree_string_or_empty(value))};
    traits->ready = tree_is(tree_find(tree_get(pod, "status", "conditions"), "type", "Ready"), "status", "True");
    traits->pending = strcmp(tree_text(pod, "status", "phase"), "Pending") == 0;
    return traits;
}
