/* agent/own_node.h: the Node that the agent runs on, kept current by a thread of its own. */
#pragma once
#include "api/kube/client.h"
#include "base/threads.h"

struct own_node {
    struct kube_client *client;
    const char *name;
    pthread_t thread;
    bool listed;          /* the list under way has shown the Node; for the thread only */
    pthread_mutex_t lock; /* guards the pointer below */
    json_t *node;
};

/* The client and the name must outlive it. */
void own_node_watch(struct own_node *own, struct kube_client *client, const char *name);
/* Stops the client too. */
void own_node_stop(struct own_node *own);

/* The Node, which the caller releases and must not change, or NULL while there is none. */
json_t *own_node_get(struct own_node *own);

/* Writes those of the annotations, an object of strings, that differ from the node's; if none does, nothing. */
int own_node_annotate(struct own_node *own, const json_t *node, json_t *annotations, struct error *err);
