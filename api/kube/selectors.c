#include "api/kube/selectors.h"

#include <stdlib.h>

#include "base/json/tree.h"

static bool expression_holds(const json_t *expression, const json_t *labels)
{
    const json_t *label = tree_get(labels, tree_text(expression, "key")), *values = tree_get(expression, "values");
    if (tree_is(expression, "operator", "Gt") || tree_is(expression, "operator", "Lt")) {
        char *end;
        long long have = strtoll(tree_string_or_empty(label), &end, 10);
        long long bound = strtoll(tree_string_or_empty(json_array_get(values, 0)), NULL, 10);
        return json_string_length(label) && !*end &&
               (tree_is(expression, "operator", "Gt") ? have > bound : have < bound);
    }
    bool listed = false;
    tree_each_item (value, values)
        listed |= json_equal(label, value);
    if (tree_is(expression, "operator", "In") || tree_is(expression, "operator", "NotIn"))
        return listed == tree_is(expression, "operator", "In");
    return (label != NULL) == tree_is(expression, "operator", "Exists");
}

static bool labels_match(const json_t *labels, json_t *required, const json_t *expressions)
{
    bool match = true;
    tree_each_member (key, value, required)
        match &= json_equal(value, tree_get(labels, key));
    tree_each_item (expression, expressions)
        match &= expression_holds(expression, labels);
    return match;
}

bool tolerates(const json_t *spec, const char *key, const char *value, const char *effect)
{
    tree_each_item (each, tree_get(spec, "tolerations"))
        if ((tree_is(each, "key", "") || tree_is(each, "key", key)) &&
            (tree_is(each, "effect", "") || tree_is(each, "effect", effect)) &&
            (tree_is(each, "operator", "Exists") || (value && tree_is(each, "value", value))))
            return true;
    return false;
}

void toleration_add(json_t *spec, const char *key)
{
    if (tolerates(spec, key, NULL, "NoSchedule"))
        return;
    if (!json_is_array(tree_get(spec, "tolerations")))
        json_object_set_new(spec, "tolerations", json_array());
    json_array_append_new(tree_get(spec, "tolerations"),
                          json_pack("{s:s, s:s, s:s}", "key", key, "operator", "Exists", "effect", "NoSchedule"));
}

bool node_admits(const json_t *node, const json_t *pod)
{
    const json_t *spec = tree_get(pod, "spec"), *labels = tree_get(node, "metadata", "labels");
    tree_each_item (taint, tree_get(node, "spec", "taints"))
        if (!tree_is(taint, "effect", "PreferNoSchedule") &&
            !tolerates(spec, tree_text(taint, "key"), tree_text(taint, "value"), tree_text(taint, "effect")))
            return false;
    const json_t *terms = tree_get(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution",
                                   "nodeSelectorTerms");
    json_auto_t *fields = json_pack("{s:s}", "metadata.name", tree_text(node, "metadata", "name"));
    bool any_term = !terms;
    tree_each_item (term, terms) {
        const json_t *by_label = tree_get(term, "matchExpressions"), *by_field = tree_get(term, "matchFields");
        any_term |= json_array_size(by_label) + json_array_size(by_field) > 0 && labels_match(labels, NULL, by_label) &&
                    labels_match(fields, NULL, by_field);
    }
    return any_term && labels_match(labels, tree_get(spec, "nodeSelector"), NULL);
}
