#include "api/admission/environment.h"

#include "api/pod/keys.h"
#include "base/json/tree.h"

#define FIELD_OPENING "metadata.annotations['"

static const struct {
    const char *name, *annotation;
} variables[] = {
    {VISIBLE_DEVICES_VARIABLE, ANNOTATION_DEVICES},
    {"GPUPACK_MEMORY_MIB", ANNOTATION_MEMORY_MIB},
    {"GPUPACK_MEMORY_FRACTION", ANNOTATION_MEMORY_FRACTION},
};

/* Whether to drop a container's own variable: either it is among the first `set_count` of ours, which are being set, or
 * we wrote it into the pod that this one is a copy of. */
static bool is_superseded(const json_t *variable, size_t set_count)
{
    const char *source = after_prefix(tree_text(variable, "valueFrom", "fieldRef", "fieldPath"), FIELD_OPENING);
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (tree_is(variable, "name", variables[i].name))
            return i < set_count || (source && after_prefix(source, variables[i].annotation));
    return false;
}

/* Takes over `env`. Ours go first, so that the container's own variables can refer to them as $(NAME). */
static void prepend_environment(json_t *container, json_t *env)
{
    size_t set_count = json_array_size(env);
    json_t *earlier = tree_get(container, "env");
    tree_each_item (variable, earlier)
        if (!is_superseded(variable, set_count))
            json_array_append(env, variable);
    if (json_array_size(env) || json_array_size(earlier))
        json_object_set(container, "env", env);
    json_decref(env);
}

/* With the apiVersion that the API server would fill in, so that a second call finds nothing to change. */
json_t *environment_field(const char *annotation, const char *suffix)
{
    return json_pack("{s:s, s:s+++}", "apiVersion", "v1", "fieldPath", FIELD_OPENING, annotation, suffix, "']");
}

json_t *environment_variable(const char *name, const char *annotation, const char *suffix)
{
    return json_pack("{s:s, s:{s:o}}", "name", name, "valueFrom", "fieldRef", environment_field(annotation, suffix));
}

static json_t *share_variables(const char *container)
{
    json_t *env = json_array();
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        json_array_append_new(env, environment_variable(variables[i].name, variables[i].annotation, container));
    return env;
}

void environment_wire(json_t *container)
{
    prepend_environment(container, share_variables(tree_text(container, "name")));
}

/* CUDA images say `all`, for which NVIDIA's runtime would give every card. */
void environment_hide(json_t *container)
{
    prepend_environment(container, json_pack("[{s:s, s:s}]", "name", VISIBLE_DEVICES_VARIABLE, "value", "void"));
}

void environment_unwire(json_t *container)
{
    prepend_environment(container, json_array());
}

void environment_hide_from_debuggers(json_t *pod, const json_t *earlier)
{
    tree_each_item (container, tree_get(pod, "spec", "ephemeralContainers"))
        if (!tree_find(tree_get(earlier, "spec", "ephemeralContainers"), "name", tree_text(container, "name")))
            environment_hide(container);
}
