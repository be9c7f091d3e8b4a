/* /state: reads the query, and puts the reply together from the cached texts of the nodes that it picks. */
#include <ctype.h>
#include <microhttpd.h>
#include <stdlib.h>

#include "base/json/tree.h"
#include "extender/status/state_cache.h"
#include "report/explain.h"

enum {
    MOST_LIMIT = 1000000
};

/* A text that was left out or empty is NULL. */
struct state_query {
    const char *node, *namespace, *model, *after;
    bool summary_only;
    size_t limit; /* 0 for none */
    struct text_form form;
};

static int read_query(const struct http_request *request, struct state_query *query, struct error *err)
{
    const char *summary = NULL, *limit = NULL;
    const struct http_parameter parameters[] = {
        {"node", &query->node}, {"namespace", &query->namespace}, {"model", &query->model},
        {"summary", &summary},  {"continue", &query->after},      {"limit", &limit},
    };
    if (http_read_query(request, parameters, ARRAY_LEN(parameters), err) < 0)
        return -1;
    query->summary_only = summary && strcmp(summary, "true") == 0;
    if (summary && !query->summary_only && strcmp(summary, "false") != 0)
        return error_set(err, "parameter \"summary\" must be true or false");
    char *end = NULL;
    query->limit = limit ? strtoul(limit, &end, 10) : 0;
    if (limit && (!isdigit((unsigned char)*limit) || *end || query->limit < 1 || query->limit > MOST_LIMIT))
        return error_set(err, "parameter \"limit\" must be a whole number from 1 to %d", MOST_LIMIT);
    query->form = (struct text_form){request->may_see_pods, http_accepts_gzip(request)};
    return 0;
}

static bool has_model(const struct node_figures *node, const struct model_set *models)
{
    for (size_t i = 0; i < node->card_count; i++)
        if (model_set_has(models, node->cards[i].model))
            return true;
    return false;
}

static bool has_namespace(const struct node_figures *node, const char *namespace)
{
    for (size_t i = 0; i < node->pod_count; i++)
        if (strcmp(node->pods[i].namespace, namespace) == 0)
            return true;
    return false;
}

static bool is_picked(const struct state_query *query, const struct model_set *models, const struct cached_node *node)
{
    return (!query->after || strverscmp(node->name, query->after) > 0) &&
           (!query->node || strstr(node->name, query->node)) && (!query->model || has_model(&node->figures, models)) &&
           (!query->namespace || has_namespace(&node->figures, query->namespace));
}

/* Returns the name after which the next page starts, or NULL on the last page. */
static const char *add_nodes(struct state_cache *cache, const struct state_query *query, struct pieces *out)
{
    struct model_set models = models_matching(&cache->models, query->model);
    const char *last = NULL;
    size_t count = 0;
    for (size_t i = 0; i < cache->named_count; i++) {
        const struct cached_node *node = &cache->nodes[cache->by_name[i]];
        if (!is_picked(query, &models, node))
            continue;
        if (query->limit && count == query->limit)
            return last;
        struct piece *text = state_cache_text(cache, cache->by_name[i], query->form);
        if (text) {
            pieces_add(out, text, count++ > 0);
            last = node->name;
        }
    }
    return NULL;
}

static struct pieces *compose(struct service *service, const struct state_query *query)
{
    bool whole = !query->summary_only && !query->node && !query->namespace && !query->model && !query->limit;
    AUTO_STATE_CACHE *cache = state_cache_open(service, whole ? &query->form : NULL);
    struct pieces *out = pieces_create(query->form.gzip);
    json_auto_t *rest = json_object();
    if (!query->summary_only) {
        pieces_add_text(out, "{\"nodes\":[");
        const char *last = add_nodes(cache, query, out);
        json_object_set_new(rest, "continue", last ? explain_string(last) : json_null());
    }
    if (!query->summary_only && !query->after) {
        AUTO_POD_VIEWS pending = LOCKED(service, ledger_view_pending(service->ledger, query->namespace, MOST_PENDING));
        json_object_set_new(rest, "pending", state_pending(&pending, query->form.may_see_pods));
    }
    AUTO_SUMMARY summary = {0};
    state_cache_summarize(cache, &summary);
    json_object_set_new(rest, "summary", summary_tree(&summary, query->form.may_see_pods));
    AUTO_BUFFER text = {0};
    buffer_add_text(&text, query->summary_only ? "" : "]");
    tree_write(rest, &text);
    if (!query->summary_only)
        text.data[1] = ','; /* its members carry on the object that "nodes" began */
    pieces_add_text(out, text.data);
    pieces_finish(out);
    return out;
}

int serve_state(struct service *service, const struct http_request *request, struct http_reply *reply,
                struct error *err)
{
    struct state_query query = {0};
    if (read_query(request, &query, err) < 0)
        return -1;
    if (query.namespace && !request->may_see_pods)
        http_fail(reply, MHD_HTTP_FORBIDDEN, "parameter \"namespace\" needs a token that may list pods");
    else
        reply->pieces = compose(service, &query);
    return 0;
}
