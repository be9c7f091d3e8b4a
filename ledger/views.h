/* ledger/views.h: what the rest of the program may see of the ledger. A view is a copy, and so outlives the lock. */
#pragma once
#include "ledger/types.h"
#include "scoring/fit/fit.h"
#include "scoring/model/recent.h"

struct pod_view {
    char *uid, *namespace, *name; /* NULL if there is no such pod */
    uint64_t key;                 /* of the UID */
    enum pod_state state;
    uint32_t node; /* its index when the view was made, or NO_NODE */
    struct booking booking;
    char *problem;          /* why it is invalid, or its booking unreadable; or NULL */
    bool has_needs;         /* it is valid, and still to be placed */
    bool asked;             /* kube-scheduler has brought it to gpupack */
    struct verdict refusal; /* its commonest reason; zeroes if it has had room since */
};

struct pod_view ledger_view_pod(const struct ledger *ledger, const char *uid);
void pod_view_free(struct pod_view *view);
#define AUTO_POD_VIEW __attribute__((cleanup(pod_view_free))) struct pod_view

struct pod_views {
    size_t count;
    struct pod_view *each;
};

/* The pods that hold a GPU on the node, or may. */
struct pod_views ledger_view_node_pods(const struct ledger *ledger, uint32_t node);
/* The oldest pods that wait for a GPU, or are invalid. The namespace may be NULL. */
struct pod_views ledger_view_pending(const struct ledger *ledger, const char *namespace, size_t most);
void pod_views_free(struct pod_views *views);
#define AUTO_POD_VIEWS __attribute__((cleanup(pod_views_free))) struct pod_views

size_t ledger_pending_count(const struct ledger *ledger);
struct least_request ledger_least_request(const struct ledger *ledger);
/* Clears `onto`, and books on it the node's pods but those with these keys. Returns how many pods the node has. */
size_t ledger_book_without(const struct ledger *ledger, uint32_t node, const uint64_t *keys, size_t key_count,
                           struct node *onto);

/* These three are borrowed, until the ledger next changes. */
const struct cluster *ledger_cluster(const struct ledger *ledger);
/* NULL if there is no such pod. */
const char *ledger_uid_of(const struct ledger *ledger, const char *namespace, const char *name);
/* For a pod that has needs. */
struct query ledger_query(const struct ledger *ledger, const char *uid);
