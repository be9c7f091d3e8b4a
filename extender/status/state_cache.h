/* extender/status/state_cache.h: each node's figures and text, kept until the node changes.
 * One caller at a time has the cache open. It takes the service's lock for one changed node at a time, so that a poller
 * never stalls the scheduler; never open it with that lock held. */
#pragma once
#include "base/pieces.h"
#include "extender/service.h"
#include "report/summary.h"

struct text_form {
    bool may_see_pods, gzip;
};

struct cached_node {
    uint32_t version;
    char *name; /* NULL at a spare index */
    struct node_figures figures;
    struct piece *texts[2][2]; /* by form; each is made when first asked for */
};

struct state_cache {
    pthread_mutex_t lock;
    struct service *service;
    struct model_table models;
    struct cached_node *nodes; /* by the cluster's index */
    size_t node_count;
    uint32_t *by_name; /* the indexes that were not spare when it was opened */
    size_t named_count;
    bool names_changed;
};

struct state_cache *state_cache_create(struct service *service);
void state_cache_destroy(struct state_cache *cache);

/* Brings the cache up to date. If most nodes will be wanted as text, giving the form saves reading them twice. */
struct state_cache *state_cache_open(struct service *service, const struct text_form *form);
void state_cache_close(struct state_cache **cache);
/* Keeps it open to the end of the block. */
#define AUTO_STATE_CACHE __attribute__((cleanup(state_cache_close))) struct state_cache

/* Borrowed. NULL if the node has gone since the cache was opened. */
struct piece *state_cache_text(struct state_cache *cache, uint32_t node, struct text_form form);
/* Fills a zeroed summary, which is valid until the next call on the cache. */
void state_cache_summarize(struct state_cache *cache, struct summary *summary);
