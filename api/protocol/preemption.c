#include "api/protocol/preemption.h"

#include "api/protocol/protocol.h"
#include "base/json/tree.h"

/* Whole pods are large and many, so only their UIDs become trees. */
static json_t *uid_of(struct span pod, bool whole)
{
    struct scan scan = scan_of(pod);
    bool found = whole ? scan_find(&scan, "metadata") && scan_find(&scan, "uid") : scan_find(&scan, "UID");
    return found ? span_parse(scan_string(&scan), &(struct error){0}) : NULL;
}

static json_t *scan_victims(struct scan *scan, bool whole_pods, struct error *err)
{
    json_auto_t *pods = json_array();
    json_int_t violations = 0;
    struct span key;
    for (bool inside = scan_enter(scan, '{'); inside && scan_member(scan, &key);) {
        if (span_is(key, "NumPDBViolations")) {
            json_auto_t *number = span_parse(scan_value(scan), err);
            violations = json_integer_value(number);
        } else if (!span_is(key, "Pods")) {
            scan_value(scan);
        } else {
            for (bool listing = scan_enter(scan, '['); listing && scan_element(scan);) {
                json_t *uid = uid_of(scan_value(scan), whole_pods);
                if (!uid)
                    return error_null(err, "a victim has no UID");
                json_array_append_new(pods, json_pack("{s:o}", "UID", uid));
            }
        }
    }
    return json_pack("{s:O, s:I}", "Pods", pods, "NumPDBViolations", violations);
}

static int scan_proposal(struct scan *scan, bool whole_pods, json_t *proposal, struct error *err)
{
    struct span key;
    for (bool inside = scan_enter(scan, '{'); inside && scan_member(scan, &key);) {
        json_auto_t *name = span_parse(key, err);
        json_t *victims = name ? scan_victims(scan, whole_pods, err) : NULL;
        if (!victims)
            return -1;
        json_object_set_new(proposal, json_string_value(name), victims);
    }
    return 0;
}

int preempt_args_decode(struct span body, json_t **pod, json_t **proposal, struct error *err)
{
    *proposal = json_object();
    struct scan scan = scan_of(body);
    struct span key, pod_text = {0};
    for (bool inside = scan_enter(&scan, '{'); inside && scan_member(&scan, &key);) {
        bool whole_pods = span_is(key, "NodeNameToVictims");
        if (span_is(key, "Pod"))
            pod_text = scan_value(&scan);
        else if (!whole_pods && !span_is(key, "NodeNameToMetaVictims"))
            scan_value(&scan);
        else if (scan_proposal(&scan, whole_pods, *proposal, err) < 0 && !scan.fault)
            return error_wrap(err, "request field %.*s", (int)MIN(key.length, 64), key.start);
    }
    if (scan_finish(&scan, err) < 0)
        return error_wrap(err, "request body");
    *pod = request_pod_parse(pod_text, err);
    return *pod ? 0 : -1;
}

void preempt_reply(json_t *victims_by_node, struct buffer *out)
{
    json_auto_t *reply = json_pack("{s:O}", "NodeNameToMetaVictims", victims_by_node);
    tree_write(reply, out);
}
