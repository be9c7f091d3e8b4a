#include "api/protocol/protocol.h"

#include <stdlib.h>

#include "base/json/tree.h"

enum {
    MAX_POD_BYTES = 4 << 20
}; /* the API server stores nothing larger */

#define NAMES_OPENING "{\"NodeNames\":"

/* Go matches keys in any case, and so clients written against it vary. */
static bool key_is(struct span key, const char *name)
{
    return (key.length == strlen(name) + 2 && strncasecmp(key.start + 1, name, key.length - 2) == 0) ||
           span_is(key, name);
}

static int check_count(const struct offer *offer, struct error *err)
{
    return offer->count > MAX_OFFERED_NODES ? error_set(err, "more than the limit of %d nodes", MAX_OFFERED_NODES) : 0;
}

/* Sized for the shortest entries that could fill the rest of the body. Pages that stay untouched cost nothing. */
static size_t begin_nodes(struct offer *offer, const struct scan *scan, bool whole_nodes)
{
    size_t most = MIN((size_t)(scan->end - scan->at) / 3 + 2, MAX_OFFERED_NODES + 1);
    free(offer->nodes);
    offer->nodes = must(malloc(most * sizeof *offer->nodes));
    offer->count = 0;
    offer->whole_nodes = whole_nodes;
    return most;
}

static int scan_names(struct scan *scan, struct offer *offer, struct error *err)
{
    if (!scan_enter(scan, '['))
        return 0;
    size_t most = begin_nodes(offer, scan, false);
    offer->count = scan_keyed_strings(scan, offer->nodes, most);
    return check_count(offer, err);
}

/* Consumes an object, and returns the string at metadata.name, or at name once inside metadata. */
static struct span scan_object_name(struct scan *scan, bool in_metadata)
{
    struct span key, name = {0};
    for (bool inside = scan_enter(scan, '{'); inside && scan_member(scan, &key);) {
        if (!span_is(key, in_metadata ? "name" : "metadata"))
            scan_value(scan);
        else
            name = in_metadata ? scan_string(scan) : scan_object_name(scan, true);
    }
    return name;
}

static int scan_items(struct scan *scan, struct offer *offer, struct error *err)
{
    for (bool inside = scan_enter(scan, '['); inside && scan_element(scan);) {
        const char *start = scan->at;
        struct span name = scan_object_name(scan, false);
        if (scan->fault)
            break;
        if (!name.length)
            return error_set(err, "items[%zu] has no metadata.name", offer->count);
        offer->nodes[offer->count] = (struct keyed_string){name, span_key(name)};
        offer->objects[offer->count++] = (struct span){start, scan->at - start};
        if (check_count(offer, err) < 0)
            return -1;
    }
    return 0;
}

static int scan_node_list(struct scan *scan, struct offer *offer, struct error *err)
{
    if (!scan_enter(scan, '{'))
        return 0;
    free(offer->objects);
    offer->objects = must(malloc(begin_nodes(offer, scan, true) * sizeof *offer->objects));
    for (struct span key; scan_member(scan, &key);) {
        if (!key_is(key, "items"))
            scan_value(scan);
        else if (scan_items(scan, offer, err) < 0)
            return -1;
    }
    return 0;
}

json_t *request_pod_parse(struct span text, struct error *err)
{
    json_t *pod = NULL;
    if (!text.length || *text.start != '{')
        error_format(err, "request field \"Pod\" must be an object");
    else if (text.length > MAX_POD_BYTES)
        error_format(err, "request field \"Pod\" is above the limit of %d bytes", MAX_POD_BYTES);
    else if (!(pod = span_parse(text, err)))
        error_format_context(err, "request field \"Pod\"");
    return pod;
}

int offer_decode(struct span body, struct offer *out, struct error *err)
{
    struct scan scan = scan_of(body);
    struct span key, pod = {0};
    for (bool inside = scan_enter(&scan, '{'); inside && scan_member(&scan, &key);) {
        int result = 0;
        if (key_is(key, "NodeNames"))
            result = scan_names(&scan, out, err);
        else if (key_is(key, "Nodes") && !out->nodes)
            result = scan_node_list(&scan, out, err);
        else if (key_is(key, "Pod"))
            pod = scan_value(&scan);
        else
            scan_value(&scan);
        if (result < 0 || (scan.fault && scan_finish(&scan, err) < 0))
            return error_wrap(err, "request field %.*s", (int)MIN(key.length, 64), key.start);
    }
    if (scan_finish(&scan, err) < 0)
        return error_wrap(err, "request body");
    out->pod_text = pod;
    out->pod = request_pod_parse(pod, err);
    if (!out->pod)
        return -1;
    return out->nodes ? 0 : error_set(err, "the request needs \"NodeNames\" or \"Nodes\"");
}

void offer_free(struct offer *offer)
{
    json_decref(offer->pod);
    free(offer->nodes);
    free(offer->objects);
}

static void add_span(struct buffer *out, struct span span)
{
    buffer_add(out, span.start, span.length);
}

static void add_separator(struct buffer *out)
{
    char last = out->data[out->length - 1];
    if (last != '[' && last != '{')
        buffer_add(out, ",", 1);
}

/* Opens the reply and writes its list of nodes; with no costs, an empty one. */
static void add_passing(const struct offer *offer, const float *costs, struct buffer *out)
{
    buffer_add_text(out, offer->whole_nodes ? "{\"Nodes\":{\"items\":[" : NAMES_OPENING "[");
    /* Which nodes pass is unpredictable, so they are picked out without a branch. */
    uint32_t *passing = must(malloc((offer->count + 1) * sizeof *passing));
    size_t count = 0;
    for (size_t i = 0; costs && i < offer->count; i++) {
        passing[count] = i;
        count += costs[i] < NO_FIT;
    }
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buffer_add(out, ",", 1);
        add_span(out, offer->whole_nodes ? offer->objects[passing[i]] : offer->nodes[passing[i]].text);
    }
    free(passing);
    buffer_add_text(out, offer->whole_nodes ? "]}" : "]");
}

void filter_reply_passing(const struct offer *offer, const float *costs, struct buffer *out)
{
    add_passing(offer, costs, out);
    buffer_add_text(out, "}");
}

void filter_reply_one(const struct offer *offer, size_t position, struct buffer *out)
{
    struct offer one = {.count = 1, .nodes = &offer->nodes[position], .whole_nodes = offer->whole_nodes};
    one.objects = offer->whole_nodes ? &offer->objects[position] : NULL;
    filter_reply_passing(&one, &(float){0}, out);
}

/* kube-scheduler uses our text as a format string, which would garble a percent sign. */
static void add_message(struct buffer *out, const char *message)
{
    AUTO_BUFFER safe = {0};
    buffer_reserve(&safe, strlen(message));
    for (; *message; message++)
        buffer_add(&safe, *message == '%' ? "[percent]" : message, *message == '%' ? strlen("[percent]") : 1);
    buffer_add_quoted(out, safe.data);
}

static void add_failure(struct buffer *out, struct span name, const struct buffer *quoted_reason)
{
    add_separator(out);
    add_span(out, name);
    buffer_add(out, ":", 1);
    buffer_add(out, quoted_reason->data, quoted_reason->length);
}

static void add_failures(const struct offer *offer, const struct verdict *verdicts, verdict_writer *write,
                         bool draining, struct buffer *out)
{
    struct verdict worded[REFUSAL_COUNT] = {0};
    struct buffer quoted[REFUSAL_COUNT] = {0};
    buffer_add_text(out, draining ? ",\"FailedNodes\":{" : ",\"FailedAndUnresolvableNodes\":{");
    for (size_t i = 0; i < offer->count; i++) {
        enum refusal refusal = verdicts[i].refusal;
        if ((refusal == REFUSAL_DRAINING) != draining)
            continue;
        if (!quoted[refusal].length || memcmp(&worded[refusal], &verdicts[i], sizeof *worded) != 0) {
            worded[refusal] = verdicts[i];
            quoted[refusal].length = 0;
            write(verdicts[i], &quoted[refusal]);
        }
        add_failure(out, offer->nodes[i].text, &quoted[refusal]);
    }
    buffer_add_text(out, "}");
    for (size_t i = 0; i < REFUSAL_COUNT; i++)
        buffer_free(&quoted[i]);
}

/* kube-scheduler can find no victims on a node that only we refuse. If it tried, it would list those nodes on the pod
 * in a new order each time, and each such write queues the pod again. A node where victims are leaving is the
 * exception: were that unresolvable, the scheduler would stop waiting for them and pick more. */
void filter_reply_refusing(const struct offer *offer, const struct verdict *verdicts, verdict_writer *write,
                           struct buffer *out)
{
    add_passing(offer, NULL, out);
    add_failures(offer, verdicts, write, true, out);
    add_failures(offer, verdicts, write, false, out);
    buffer_add_text(out, "}");
}

void filter_reply_invalid(const struct offer *offer, const char *problem, struct buffer *out)
{
    AUTO_BUFFER quoted = {0};
    add_message(&quoted, problem);
    add_passing(offer, NULL, out);
    buffer_add_text(out, ",\"FailedAndUnresolvableNodes\":{");
    for (size_t i = 0; i < offer->count; i++)
        add_failure(out, offer->nodes[i].text, &quoted);
    buffer_add_text(out, "}}");
}

struct next_call next_call_of(const struct offer *offer, const struct buffer *reply)
{
    size_t start = strlen(NAMES_OPENING), length = reply->length - start - strlen("}");
    return (struct next_call){key_of_bytes(offer->pod_text.start, offer->pod_text.length),
                              key_of_bytes(reply->data + start, length), length};
}

bool next_call_matches(const struct next_call *next_call, struct span body)
{
    struct scan scan = scan_of(body);
    struct span key;
    bool same_pod = false, same_names = false;
    for (bool inside = scan_enter(&scan, '{'); inside && scan_member(&scan, &key);) {
        if (key_is(key, "NodeNames")) {
            same_names = (size_t)(scan.end - scan.at) > next_call->names_length &&
                         key_of_bytes(scan.at, next_call->names_length) == next_call->names_key;
            if (!same_names)
                return false;
            scan.at += next_call->names_length;
        } else if (key_is(key, "Pod")) {
            struct span pod = scan_value(&scan);
            same_pod = key_of_bytes(pod.start, pod.length) == next_call->pod_key;
        } else if (!key_is(key, "Nodes") || scan_enter(&scan, '{')) {
            return false;
        }
    }
    struct error unused;
    return same_pod && same_names && scan_finish(&scan, &unused) == 0;
}

void prioritize_reply(const struct offer *offer, const struct score *scores, size_t count, struct buffer *out)
{
    static const char *const numbers[TOP_SCORE + 1] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10"};
    buffer_add_text(out, "[");
    for (size_t i = 0; i < count; i++) {
        add_separator(out);
        buffer_add_text(out, "{\"Host\":");
        add_span(out, offer->nodes[scores[i].position].text);
        buffer_add_text(out, ",\"Score\":");
        buffer_add_text(out, numbers[scores[i].score]);
        buffer_add_text(out, "}");
    }
    buffer_add_text(out, "]");
}

void error_reply(const char *message, struct buffer *out)
{
    buffer_add_text(out, "{\"Error\":");
    add_message(out, message);
    buffer_add_text(out, "}");
}

int bind_args_decode(struct span body, struct bind_args *out, struct error *err)
{
    const struct {
        const char *key, **value;
    } fields[] = {
        {"PodName", &out->name}, {"PodNamespace", &out->namespace}, {"PodUID", &out->uid}, {"Node", &out->node}};
    *out = (struct bind_args){0};
    if (body.length > MAX_POD_BYTES)
        return error_set(err, "request body is above the limit of %d bytes", MAX_POD_BYTES);
    json_error_t why;
    out->tree = json_loadb(body.start ? body.start : "", body.length, 0, &why);
    if (!out->tree)
        return error_set(err, "request body: %s at line %d, column %d", why.text, why.line, why.column);
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        tree_each_member (key, value, out->tree)
            if (strcasecmp(key, fields[i].key) == 0)
                *fields[i].value = json_string_value(value);
        if (!*fields[i].value || !**fields[i].value || strlen(*fields[i].value) > 512)
            return error_set(err, "request field \"%s\" must be text of 1 to 512 characters", fields[i].key);
    }
    return 0;
}
