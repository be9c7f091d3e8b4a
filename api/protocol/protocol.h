/* api/protocol/protocol.h: kube-scheduler's extender protocol. Nodes are scanned in place and copied straight into
 * replies. */
#pragma once
#include "base/buffer.h"
#include "base/json/scan.h"
#include "scoring/fit/fit.h"
#include "scoring/fit/rank.h"

enum {
    MAX_OFFERED_NODES = 100000
};

/* The body of a filter or prioritize call. Spans point into that body. */
struct offer {
    json_t *pod;
    struct span pod_text;
    size_t count;
    struct keyed_string *nodes; /* names, with their quotes */
    struct span *objects;       /* the whole Nodes, if those were sent in place of names */
    bool whole_nodes;
};

/* The tree of a request's Pod field, which the caller owns; or NULL. */
json_t *request_pod_parse(struct span text, struct error *err);

/* Free the offer even if this fails. */
int offer_decode(struct span body, struct offer *out, struct error *err);
void offer_free(struct offer *offer);
#define AUTO_OFFER __attribute__((cleanup(offer_free))) struct offer

/* Passes the nodes whose cost is not NO_FIT. */
void filter_reply_passing(const struct offer *offer, const float *costs, struct buffer *out);
void filter_reply_one(const struct offer *offer, size_t position, struct buffer *out);
/* Adds the verdict in words, as a JSON string. */
typedef void verdict_writer(struct verdict verdict, struct buffer *out);
/* Passes none, with a verdict for each. */
void filter_reply_refusing(const struct offer *offer, const struct verdict *verdicts, verdict_writer *write,
                           struct buffer *out);
/* Passes none, since the pod itself is at fault. */
void filter_reply_invalid(const struct offer *offer, const char *problem, struct buffer *out);

/* Stands for the prioritize call that follows a filter call: the same pod, and the names that passed, to the byte. */
struct next_call {
    uint64_t pod_key, names_key;
    size_t names_length;
};
/* From an offer of names, and filter_reply_passing()'s answer to it. */
struct next_call next_call_of(const struct offer *offer, const struct buffer *reply);
bool next_call_matches(const struct next_call *next_call, struct span body);

void prioritize_reply(const struct offer *offer, const struct score *scores, size_t count, struct buffer *out);
/* For filter or bind. An empty message means success. */
void error_reply(const char *message, struct buffer *out);

/* The strings belong to the tree, which the caller frees even on failure. */
struct bind_args {
    json_t *tree;
    const char *name, *namespace, *uid, *node;
};
int bind_args_decode(struct span body, struct bind_args *out, struct error *err);
