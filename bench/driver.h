/* bench/driver.h: plays kube-scheduler's part over HTTP. */
#pragma once
#include "bench/fleet.h"
#include "bench/peer.h"

struct driver {
    struct fleet *fleet;
    bool whole_nodes;    /* nodeCacheCapable: false */
    struct buffer *each; /* each node's text */
    struct buffer offer; /* the latest filter request */
    int64_t filter_ns;   /* how long it took */
};

/* Starts gpupack on the fleet's saved cluster. */
struct peer driver_serve(char *program, const struct fleet *fleet, bool shortlist);

struct driver driver_create(struct fleet *fleet, bool whole_nodes);
void driver_destroy(struct driver *driver);

/* Offers a new pod to every node, in a fresh order, and returns its number. */
size_t driver_next_pod(struct driver *driver);
/* Filters, then prioritizes the nodes that passed. Returns the winner's name, or "" if none passed. */
struct label driver_decide(struct driver *driver, struct peer *peer);
/* Binds the pod, and deletes another so that the cluster stays as full. */
void driver_bind(struct driver *driver, struct peer *peer, size_t pod, struct label node);
