#include "extender/status/state_cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json/tree.h"
#include "extender/leader/leader.h"

static const enum shown_state shown_states[] = {[POD_RESERVED] = SHOWN_RESERVED,
                                                [POD_HELD] = SHOWN_HELD,
                                                [POD_BINDING] = SHOWN_BINDING,
                                                [POD_UNCERTAIN] = SHOWN_BINDING,
                                                [POD_BOUND] = SHOWN_BOUND};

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

static struct state_pod *list_pods(const struct ledger *ledger, uint32_t node, size_t *count)
{
    struct state_pod *pods = NULL;
    for (const struct entry *entry = ledger->sites[node].pods; entry; entry = entry->on_node.next) {
        if (!entry->booking.item_count && !entry->booking.unreadable)
            continue;
        /* A holder is no workload: its card is shown as borrowed. */
        if (entry->booking.holder_key && ledger->cluster.nodes[node].lends)
            continue;
        *APPEND(pods, *count) = (struct state_pod){
            .namespace = entry->namespace,
            .name = entry->name,
            .uid = entry->uid,
            .state = shown_states[entry->state],
            .problem = entry->problem,
            .booking = &entry->booking,
            .uid_key = entry->key,
            .name_key = entry->state > POD_HELD ? pod_name_key(entry->namespace, entry->name) : 0,
        };
    }
    return pods;
}

/* Replaces all but the texts, and returns the node's tree; NULL for a spare index. */
static json_t *read_node(struct state_cache *cache, uint32_t index, bool may_see_pods)
{
    struct cached_node *cached = &cache->nodes[index];
    node_figures_free(&cached->figures);
    struct service *service = cache->service;
    LOCK(service);
    const struct ledger *ledger = service->ledger;
    struct state_subject subject = {.node = &ledger->cluster.nodes[index], .may_see_pods = may_see_pods};
    const char *name = subject.node->name;
    cached->version = ledger->cluster.versions[index];
    if (!name || !cached->name || strcmp(name, cached->name) != 0) {
        free(cached->name);
        cached->name = name ? must(strdup(name)) : NULL;
        cache->names_changed = true;
    }
    if (!name)
        return NULL;
    struct state_pod *pods = list_pods(ledger, index, &subject.pod_count);
    subject.pods = pods;
    json_t *tree = state_node(&subject, &cache->models, &cached->figures);
    free(pods);
    return tree;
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
    const struct cluster *cluster = &service->ledger->cluster;
    ledger_expire(service->ledger, clock_ms());
    *count = cluster->node_count;
    uint32_t *versions = new_array(*count, sizeof *versions);
    return *count ? memcpy(versions, cluster->versions, *count * sizeof *versions) : versions;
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

static void read_requests(struct service *service, struct summary *summary)
{
    LOCK(service);
    summary->least_request = recent_requests_least(&service->ledger->recent_requests);
    for (const struct entry *entry = service->ledger->waiting; entry; entry = entry->on_node.next)
        summary->pending_pods += entry_awaits_gpu(entry);
}

void state_cache_summarize(struct state_cache *cache, struct summary *summary)
{
    summary->model_names = &cache->models;
    summary->leading = leader_term(cache->service) != 0;
    read_requests(cache->service, summary);
    for (size_t i = 0; i < cache->node_count; i++)
        if (cache->nodes[i].name)
            summary_add(summary, &cache->nodes[i].figures);
}
