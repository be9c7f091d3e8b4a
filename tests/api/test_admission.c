/* The cases that an API server cannot show: exact patches, and reviews that it would never send. */
#include "api/admission/admission.h"
#include "api/admission/patch.h"
#include "base/json/tree.h"
#include "tests/support/unit.h"

#define MAIN(limits) "'containers':[{'name':'main','resources':{'limits':{" limits "}}}]"
#define SHARE MAIN("'gpupack.io/memory':'1Gi'")
#define GPU MAIN("'nvidia.com/gpu':'1'")
#define CLAIMS "'resourceClaims':[{'name':'nic'}]"
#define MARKED ",'nvidia.com/gpu.gpupack':'0'}}"
#define MOUNTING(path)                                                                                                 \
    "'containers':[{'name':'main','volumeMounts':[{'name':'own','mountPath':'" path                                    \
    "'}],'resources':{'limits':{'gpupack.io/memory':'1Gi'}}}]"
#define VOID "[{'name':'NVIDIA_VISIBLE_DEVICES','value':'void'}]"
#define STALE                                                                                                          \
    "{'name':'NVIDIA_VISIBLE_DEVICES','valueFrom':{'fieldRef':{'fieldPath':'metadata.annotations[`devices.gpupack.io/" \
    "main`]'}}}"

static const struct admission_settings settings = {"gpupack", "nvidia", "nvidia.com/gpu", "own", true, true, true};

/* For legibility, ' stands for " and ` for '. */
static json_t *parse(const char *text)
{
    AUTO_BUFFER json = {0};
    for (const char *at = text; *at; at++)
        buffer_add(&json, *at == '\'' ? "\"" : *at == '`' ? "'" : at, 1);
    json_t *tree = json_loads(json.data, JSON_DECODE_ANY, NULL);
    assert_non_null(tree);
    return tree;
}

static void assert_tree(const json_t *actual, const char *expected)
{
    json_auto_t *wanted = parse(expected);
    AUTO_BUFFER text = {0};
    tree_write(actual ? actual : json_null(), &text);
    if (!json_equal(actual ? actual : json_null(), wanted))
        fail_msg("got %s", text.data);
}

static const struct patch_case {
    const char *name, *before, *after, *patch;
} patches[] = {
    {"equal trees need nothing", "{'a':[1,{'b':2}]}", "{'a':[1,{'b':2}]}", "[]"},
    {"keys stay text", "{'a/~1<b>%s':1}", "{}", "[{'op':'remove','path':'/a~1~01<b>%s'}]"},
    {"a missing parent is added whole", "{}", "{'a':{'b':1}}", "[{'op':'add','path':'/a','value':{'b':1}}]"},
    {"a null parent is replaced", "{'a':null}", "{'a':[1]}", "[{'op':'replace','path':'/a','value':[1]}]"},
    {"a list of the same length is entered", "{'a':[0,{}]}", "{'a':[0,{'b':1}]}",
     "[{'op':'add','path':'/a/1/b','value':1}]"},
    {"a longer list is replaced", "{'a':[1]}", "{'a':[0,1]}", "[{'op':'replace','path':'/a','value':[0,1]}]"},
};

static void test_patch(void **state)
{
    const struct patch_case *row = *state;
    json_auto_t *before = parse(row->before);
    json_auto_t *after = parse(row->after);
    json_auto_t *patch = patch_between(before, after);
    assert_tree(patch, row->patch);
}

/* `field` is of the metadata, the spec or the first container, whichever has it. */
static const struct pod_case {
    const char *name, *pod, *field, *expected;
} pods[] = {
    {"only our own writing is stripped",
     "{'metadata':{'annotations':{'devices.gpupack.io/a':'x','nvidia.cdi.k8s.io/container.a':'x',"
     "'nvidia.cdi.k8s.io/container.b':'y','memory-mib.gpupack.io/a':'1','memory-fraction.gpupack.io/a':'1',"
     "'limits.gpupack.io/a':'x','container.gpupack.io/a':'x',"
     "'internal.gpupack.io/wake':'1','gpupack.io/allocation':'{}','gpupack.io/policy':'pack'}},'spec':{" SHARE "}}",
     "annotations", "{'nvidia.cdi.k8s.io/container.b':'y','gpupack.io/policy':'pack','gpupack.io/limiter':'on'}"},
    {"a toleration of everything is enough", "{'spec':{'tolerations':[{'operator':'Exists'}]," SHARE "}}",
     "tolerations", "[{'operator':'Exists'}]"},
    {"a toleration of one value is not", "{'spec':{'tolerations':[{'key':'nvidia.com/gpu','value':'a'}]," SHARE "}}",
     "tolerations",
     "[{'key':'nvidia.com/gpu','value':'a'},{'key':'nvidia.com/gpu','operator':'Exists','effect':'NoSchedule'}]"},
    {"a compute of zero is written out", "{'spec':{" MAIN("'gpupack.io/gpus':'2','gpupack.io/compute':'0'") "}}",
     "resources", "{'limits':{'gpupack.io/gpus':'2','gpupack.io/compute':'200'" MARKED},
    {"a written compute keeps its form", "{'spec':{" MAIN("'gpupack.io/gpus':'10','gpupack.io/compute':'1k'") "}}",
     "resources", "{'limits':{'gpupack.io/gpus':'10','gpupack.io/compute':'1k'" MARKED},
    {"memory implies no compute", "{'spec':{" MAIN("'gpupack.io/gpus':'2','gpupack.io/memory':'2Gi'") "}}", "resources",
     "{'limits':{'gpupack.io/gpus':'2','gpupack.io/memory':'2Gi'" MARKED},
    {"a pod that asks for zero is not routed", "{'spec':{" MAIN("'gpupack.io/memory':'0'") "}}", "schedulerName",
     "null"},
    {"a pod that asks for zero sees no GPU", "{'spec':{" MAIN("'gpupack.io/memory':'0'") "}}", "env", VOID},
    {"nor does one that asks for zero of the plugin's", "{'spec':{" MAIN("'nvidia.com/gpu':'0'") "}}", "env", VOID},
    {"a renamed GPU is not hidden", "{'spec':{" MAIN("'nvidia.com/t4':'1'") "}}", "env", "null"},
    {"nor another plugin's", "{'spec':{" MAIN("'volcano.sh/vgpu-number':'1'") "}}", "env", "null"},
    {"nor a claimed one",
     "{'spec':{" CLAIMS ",'containers':[{'name':'main','resources':{'claims':[{'name':'nic'}]}}]}}", "env", "null"},
    {"nor one that another scheduler gives", "{'spec':{'schedulerName':'kai'," MAIN("") "}}", "env", "null"},
    {"a share of an init container marks a main one",
     "{'spec':{'initContainers':[{'name':'i','resources':{'limits':{'gpupack.io/gpus':'1'}}}]," MAIN("'cpu':'1'") "}}",
     "resources", "{'limits':{'cpu':'1'" MARKED},
    {"a plugin pod with claims is not routed", "{'spec':{" CLAIMS "," GPU "}}", "schedulerName", "null"},
    {"a share with claims is", "{'spec':{" CLAIMS "," SHARE "}}", "schedulerName", "'gpupack'"},
    {"a whole card gets no limiter", "{'spec':{" MAIN("'gpupack.io/compute':'100','gpupack.io/memory':'1Gi'") "}}",
     "volumes", "null"},
    {"nor does a pod that turns it off", "{'metadata':{'annotations':{'gpupack.io/limiter':'off'}},'spec':{" SHARE "}}",
     "volumes", "null"},
    {"a container keeps its own preload file", "{'spec':{" MOUNTING("/etc/ld.so.preload") "}}", "volumeMounts",
     "[{'name':'own','mountPath':'/etc/ld.so.preload'}]"},
    {"and its own /etc", "{'spec':{" MOUNTING("/etc/") "}}", "volumeMounts", "[{'name':'own','mountPath':'/etc/'}]"},
    {"one that mounts devices is not checked", "{'spec':{" MOUNTING("/dev/nvidia0") "}}", "initContainers", "null"},
    {"a copy that turns to the plugin loses our variable",
     "{'spec':{'containers':[{'name':'main','env':[" STALE "],'resources':{'limits':{'nvidia.com/gpu':'1'}}}]}}", "env",
     "[]"},
};

static void test_pod(void **state)
{
    const struct pod_case *row = *state;
    struct error err;
    json_auto_t *pod = parse(row->pod);
    assert_int_equal(
        admission_mutate(pod, "default", &settings, (struct admission_context){.mode = MUTATE_OR_REFUSE}, &err), 0);
    json_t *found = tree_get(pod, "metadata", row->field);
    found = found ? found : tree_get(pod, "spec", row->field);
    assert_tree(found ? found : tree_get(json_array_get(tree_get(pod, "spec", "containers"), 0), row->field),
                row->expected);

    json_auto_t *again = json_deep_copy(pod);
    assert_int_equal(
        admission_mutate(again, "default", &settings, (struct admission_context){.mode = MUTATE_OR_REFUSE}, &err), 0);
    assert_true(json_equal(again, pod));
}

#define REVIEW(operation, object)                                                                                      \
    "{'apiVersion':'admission.k8s.io/v1','request':{'uid':'u','operation':'" operation                                 \
    "','kind':{'kind':'Pod'},'object':" object "}}"

static const struct review_case {
    const char *name, *review;
    int result;
    const char *part;
} reviews[] = {
    {"an update passes untouched", REVIEW("UPDATE", "{'spec':{" SHARE "}}"), 0, "\"allowed\":true}}"},
    {"no change sends no patch", REVIEW("CREATE", "{'spec':{'nodeName':'a'," GPU "}}"), 0, "\"allowed\":true}}"},
    {"a pod with no spec is refused", REVIEW("CREATE", "{}"), 0, "must be lists"},
    {"a name too long for CDI is refused",
     REVIEW("CREATE", "{'spec':{'containers':[{'name':'a23456789012345678901234567890123456789012345678901234',"
                      "'resources':{'limits':{'gpupack.io/gpus':'1'}}}]}}"),
     0, "shorten its name to 53"},
    {"a review needs an object", REVIEW("CREATE", "7"), -1, "request.object"},
};

static void test_review(void **state)
{
    const struct review_case *row = *state;
    json_auto_t *review = parse(row->review);
    AUTO_BUFFER body = {0};
    AUTO_BUFFER reply = {0};
    struct error err;
    tree_write(review, &body);
    assert_int_equal(admission_answer((struct span){body.data, body.length}, &settings,
                                      (struct admission_context){.mode = MUTATE_OR_REFUSE}, &reply, &err),
                     row->result);
    assert_contains(row->result < 0 ? err.text : reply.data, row->part);
}

/* The label would be stripped from a pod that asked for gpupack. */
#define PLAIN(spec) REVIEW("CREATE", "{'metadata':{'labels':{'internal.gpupack.io/holder':'true'}},'spec':{" spec "}}")

static const struct plain_case {
    const char *name, *review;
    bool may_route, patched;
} plain_pods[] = {
    {"a plain pod is routed", PLAIN(GPU), true, true},
    {"a plain pod is untouched beside foreign GPUs", PLAIN(GPU), false, false},
    {"a plain pod with a node is untouched", PLAIN("'nodeName':'a'," GPU), true, false},
    {"a plain pod that asks for zero is untouched", PLAIN(MAIN("'nvidia.com/gpu':'0'")), true, false},
    {"an unreadable plain pod is untouched", PLAIN(MAIN("'nvidia.com/gpu':'x'")), true, false},
    {"even if it names our scheduler", PLAIN("'schedulerName':'gpupack'," MAIN("'nvidia.com/gpu':'x'")), true, false},
};

static void test_plain_pod(void **state)
{
    const struct plain_case *row = *state;
    json_auto_t *review = parse(row->review);
    AUTO_BUFFER body = {0};
    AUTO_BUFFER reply = {0};
    struct error err;
    tree_write(review, &body);
    struct span text = {body.data, body.length};
    assert_int_equal(admission_answer(text, &settings,
                                      (struct admission_context){.mode = row->may_route ? ROUTE_OR_LEAVE : LEAVE_ALONE},
                                      &reply, &err),
                     0);
    assert_contains(reply.data, row->patched ? "\"allowed\":true,\"patchType\"" : "\"allowed\":true}}");
}

int main(void)
{
    return RUN_ROWS(patches, test_patch) + RUN_ROWS(pods, test_pod) + RUN_ROWS(reviews, test_review) +
           RUN_ROWS(plain_pods, test_plain_pod);
}
