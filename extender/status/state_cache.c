#include "extender/status/state_cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json/tree.h"
#include "extender/leader/leader.h"

struct state_cache *state_cache_create(struct service *service)
{
    struct state_cache *cache = NEW(struct state_cache);
    pthread_mutex_init(&cache->lock, NULL);
    cache->service = service;
    return cache;
}

static void drop_texts(struct cached_node *cached)
{
    for (int may_see_pods = 0; may_see_pods < 2; may_see_pods++)
        for (int gzip = 0; gzip < 2; gzip++)
            piece_release(cached->texts[may_see_pods][gzip]);
    memset(cached->texts, 0, sizeof cached->texts);
}

void state_cache_destroy(struct state_cache *cache)
{
    for (size_t i = 0; i < cache->node_count; i++) {
        drop_texts(&cache->nodes[i]);
        node_figures_free(&cache->nodes[i].figures);
        free(cache->nodes[i].name);
    }
    free(cache->nodes);
    free(cache->by_name);
    free(cache);
}

static struct node_view view_node(struct service *service, uint32_t index, uint32_t *version)
{
    LOCK(service);
    *version = ledger_cluster(service->ledger)->versions[index];
    return node_view_of(service->ledger, index);
}

/* Replaces all but the texts, and returns the node's tree; NULL for a spare index. */
static json_t *read_node(struct state_cache *cache, uint32_t index, bool may_see_pods)
{
    struct cached_node *cached = &cache->nodes[index];
    node_figures_free(&cached->figures);
    AUTO_NODE_VIEW view = view_node(cache->service, index, &cached->version);
    const char *name = view.node.name;
    if (!name || !cached->name || strcmp(name, cached->name) != 0) {
        free(cached->name);
        cached->name = copy_text(name);
        cache->names_changed = true;
    }
    return name ? state_node(&view, may_see_pods, &cache->models, &cached->figures) : NULL;
}

/* `form` is NULL if only the figures are wanted. */
static void renew(struct state_cache *cache, uint32_t index, const struct text_form *form)
{
    struct cached_node *cached = &cache->nodes[index];
    uint32_t version = cached->version;
    json_auto_t *tree = read_node(cache, index, form && form->may_see_pods);
    if (cached->version != version)
        drop_texts(cached);
    if (!tree || !form)
        return;
    AUTO_BUFFER text = {0};
    tree_write(tree, &text);
    cached->texts[form->may_see_pods][form->gzip] = piece_create(text.data, text.length, form->gzip);
}

static uint32_t *copy_versions(struct service *service, size_t *count)
{
    LOCK(service);
    const struct cluster *cluster = ledger_cluster(service->ledger);
    ledger_expire(service->ledger, clock_ms());
    *count = cluster->node_count;
    return COPY_ARRAY(cluster->versions, *count);
}

static int by_name(const void *a, const void *b, void *context)
{
    const struct cached_node *nodes = context;
    return strverscmp(nodes[*(const uint32_t *)a].name, nodes[*(const uint32_t *)b].name);
}

static void sort_names(struct state_cache *cache)
{
    free(cache->by_name);
    cache->by_name = new_array(cache->node_count, sizeof *cache->by_name);
    cache->named_count = 0;
    for (size_t i = 0; i < cache->node_count; i++)
        if (cache->nodes[i].name)
            cache->by_name[cache->named_count++] = i;
    qsort_r(cache->by_name, cache->named_count, sizeof *cache->by_name, by_name, cache->nodes);
    cache->names_changed = false;
}

struct state_cache *state_cache_open(struct service *service, const struct text_form *form)
{
    struct state_cache *cache = service->state_cache;
    pthread_mutex_lock(&cache->lock);
    size_t count;
    uint32_t *versions = copy_versions(service, &count);
    while (cache->node_count < count)
        (void)APPEND(cache->nodes, cache->node_count);
    for (size_t i = 0; i < count; i++)
        if (cache->nodes[i].version != versions[i])
            renew(cache, i, form);
    free(versions);
    if (cache->names_changed)
        sort_names(cache);
    return cache;
}

void state_cache_close(struct state_cache **cache)
{
    pthread_mutex_unlock(&(*cache)->lock);
}

struct piece *state_cache_text(struct state_cache *cache, uint32_t node, struct text_form form)
{
    struct cached_node *cached = &cache->nodes[node];
    struct piece **text = &cached->texts[form.may_see_pods][form.gzip];
    if (*text)
        return *text;
    uint64_t name_key = key_of(cached->name);
    renew(cache, node, &form);
    return cached->name && key_of(cached->name) == name_key ? *text : NULL;
}

void state_cache_summarize(struct state_cache *cache, struct summary *summary)
{
    summary->model_names = &cache->models;
    summary->leading = leader_term(cache->service) != 0;
    summary->least_request = LOCKED(cache->service, ledger_least_request(cache->service->ledger));
    summary->pending_pods = (json_int_t)LOCKED(cache->service, ledger_pending_count(cache->service->ledger));
    for (size_t i = 0; i < cache->node_count; i++)
        if (cache->nodes[i].name)
            summary_add(summary, &cache->nodes[i].figures);
}
