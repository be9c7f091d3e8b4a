#include "api/kube/selectors.h"

#include <stdlib.h>

#include "base/json/tree.h"

static bool is(const json_t *object, const char *key, const char *text)
{
    return strcmp(tree_text(object, key), text) == 0;
}

static bool expression_holds(const json_t *expression, const json_t *labels)
{
    const json_t *label = tree_get(labels, tree_text(expression, "key")), *values = tree_get(expression, "values");
    if (is(expression, "operator", "Gt") || is(expression, "operator", "Lt")) {
        char *end;
        long long have = strtoll(tree_string_or_empty(label), &end, 10);
        long long bound = strtoll(tree_string_or_empty(json_array_get(values, 0)), NULL, 10);
        return json_string_length(label) && !*end && (is(expression, "operator", "Gt") ? have > bound : have < bound);
    }
    bool listed = false;
    for (size_t i = 0; i < json_array_size(values); i++)
        listed |= json_equal(label, json_array_get(values, i));
    if (is(expression, "operator", "In") || is(expression, "operator", "NotIn"))
        return listed == is(expression, "operator", "In");
    return (label != NULL) == is(expression, "operator", "Exists");
}

static bool labels_match(const json_t *labels, json_t *required, const json_t *expressions)
{
    bool match = true;
    const char *key;
    json_t *value;
    json_object_foreach (required, key, value)
        match &= json_equal(value, tree_get(labels, key));
    for (size_t i = 0; i < json_array_size(expressions); i++)
        match &= expression_holds(json_array_get(expressions, i), labels);
    return match;
}

static bool is_tolerated(const json_t *taint, const json_t *tolerations)
{
    for (size_t i = 0; i < json_array_size(tolerations); i++) {
        const json_t *each = json_array_get(tolerations, i);
        if ((is(each, "key", "") || is(each, "key", tree_text(taint, "key"))) &&
            (is(each, "effect", "") || is(each, "effect", tree_text(taint, "effect"))) &&
            (is(each, "operator", "Exists") || is(each, "value", tree_text(taint, "value"))))
            return true;
    }
    return is(taint, "effect", "PreferNoSchedule");
}

bool node_admits(const json_t *node, const json_t *pod)
{
    const json_t *spec = tree_get(pod, "spec"), *labels = tree_get(node, "metadata", "labels");
    const json_t *taints = tree_get(node, "spec", "taints");
    for (size_t i = 0; i < json_array_size(taints); i++)
        if (!is_tolerated(json_array_get(taints, i), tree_get(spec, "tolerations")))
            return false;
    const json_t *terms = tree_get(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution",
                                   "nodeSelectorTerms");
    json_auto_t *fields = json_pack("{s:s}", "metadata.name", tree_text(node, "metadata", "name"));
    bool any_term = !terms;
    for (size_t i = 0; i < json_array_size(terms); i++) {
        const json_t *by_label = tree_get(json_array_get(terms, i), "matchExpressions");
        const json_t *by_field = tree_get(json_array_get(terms, i), "matchFields");
        any_term |= json_array_size(by_label) + json_array_size(by_field) > 0 && labels_match(labels, NULL, by_label) &&
                    labels_match(fields, NULL, by_field);
    }
    return any_term && labels_match(labels, tree_get(spec, "nodeSelector"), NULL);
}
