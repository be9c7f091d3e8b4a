#include "api/kube/watch.h"

#include <stdlib.h>

#include "api/kube/messages.h"
#include "api/kube/transport.h"
#include "base/json/tree.h"
#include "base/log.h"

enum {
    PAGE_TIMEOUT_MS = 65000, /* the server gives up at 60 s, and says why */
    /* Watches are short because the server ending one on time is the proof that it was alive. */
    LEAST_WATCH_S = 30,
    MOST_WATCH_S = 55,
    WATCH_GRACE_MS = 5000,
    HEALTHY_WATCH_MS = 1000,
    MAX_EVENT_BYTES = 64 * MIB,
    FIRST_BACKOFF_MS = 200,
    MOST_BACKOFF_MS = 5000,
    MOST_RETRY_AFTER_MS = 60000,
};

struct watch {
    const struct kube_watcher *watcher;
    const struct stop *stop;
    struct kube_connection *connection;
    json_t *version;   /* to resume from; NULL while a list is due */
    json_t *next_page; /* the continue token of a list under way, or NULL */
    struct buffer line;
    int64_t backoff_ms;
    unsigned seed;
    bool absent;
};

static void replace(json_t **held, json_t *value)
{
    json_decref(*held);
    *held = value;
}

/* Makes the next step begin a fresh list, which alone makes up for an event that was missed or not understood.
 * Gives -1, for the step under way. */
static int lose_place(struct watch *watch)
{
    replace(&watch->version, NULL);
    replace(&watch->next_page, NULL);
    return -1;
}

static int64_t random_between(struct watch *watch, int64_t least, int64_t most)
{
    return least + rand_r(&watch->seed) % (most - least + 1);
}

static void add_selector(const struct watch *watch, struct buffer *path)
{
    if (watch->watcher->field_selector)
        buffer_add_url_part(path, "&fieldSelector=", watch->watcher->field_selector);
}

/* Whether the same request may yet succeed. Any other refusal, 410 above all, calls for a fresh list. */
static bool may_resume(int code, const json_t *status)
{
    if (tree_find(tree_get(status, "details", "causes"), "reason", "ResourceVersionTooLarge"))
        return false;
    return code < 0 || code == 401 || code == 403 || code == 429 || code > 500;
}

static int get(struct watch *watch, struct kube_exchange *exchange, struct error *err)
{
    exchange->method = "GET";
    exchange->cancel_fd = watch->watcher->relist_fd;
    int code = kube_exchange(watch->connection, exchange, err);
    if (kube_status_ok(code))
        return 0;
    watch->absent = code == 404 && watch->watcher->ends_if_absent;
    json_auto_t *status = json_loadb(exchange->reply.data, exchange->reply.length, 0, NULL);
    return may_resume(code, status) ? -1 : lose_place(watch);
}

static int list_page(struct watch *watch, struct kube_exchange *exchange, struct error *err)
{
    const struct kube_watcher *watcher = watch->watcher;
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "%s?limit=%d", watcher->path, watcher->page_size);
    add_selector(watch, &path);
    if (watch->next_page)
        buffer_add_url_part(&path, "&continue=", json_string_value(watch->next_page));
    else
        watcher->listing(watcher->context);
    exchange->path = path.data;
    exchange->deadline_ms = clock_ms() + PAGE_TIMEOUT_MS;

    __attribute__((cleanup(kube_page_free))) struct kube_page page = {0};
    if (get(watch, exchange, err) < 0 || kube_page_read(&exchange->reply, &page, err) < 0)
        return -1;
    for (size_t i = 0; i < page.item_count; i++)
        watcher->changed(watcher->context, page.items[i]);
    bool more = *tree_text(page.metadata, "continue");
    replace(&watch->next_page, more ? json_incref(tree_get(page.metadata, "continue")) : NULL);
    if (!more) {
        replace(&watch->version, json_incref(tree_get(page.metadata, "resourceVersion")));
        if (watcher->listed)
            watcher->listed(watcher->context);
    }
    return 0;
}

static int take_error_event(struct watch *watch, struct span object, struct error *err)
{
    json_auto_t *status = span_parse(object, err);
    int code = tree_number(status, "code");
    error_format(err, "status %d: %s", code, tree_text(status, "message"));
    return may_resume(code, status) ? -1 : lose_place(watch);
}

static int take_event(struct watch *watch, struct error *err)
{
    const struct kube_watcher *watcher = watch->watcher;
    struct kube_event event;
    if (kube_event_read(&watch->line, &event, err) < 0)
        return lose_place(watch);
    if (span_is(event.type, "ERROR"))
        return take_error_event(watch, event.object, err);

    bool changed = span_is(event.type, "ADDED") || span_is(event.type, "MODIFIED");
    bool deleted = span_is(event.type, "DELETED");
    replace(&watch->version, span_parse(event.version, err));
    if (!json_string_length(watch->version) || !(changed || deleted || span_is(event.type, "BOOKMARK"))) {
        error_format(err, "malformed event: no known type, or no resourceVersion");
        return lose_place(watch);
    }
    if (changed)
        watcher->changed(watcher->context, event.object);
    else if (deleted)
        watcher->deleted(watcher->context, event.object);
    watch->backoff_ms = FIRST_BACKOFF_MS;
    return 0;
}

static int take_stream(void *context, struct span piece, struct error *err)
{
    struct watch *watch = context;
    for (const char *at = piece.start, *end = at + piece.length; at < end;) {
        const char *line_end = memchr(at, '\n', end - at);
        buffer_add(&watch->line, at, (line_end ? line_end : end) - at);
        if (watch->line.length > MAX_EVENT_BYTES) {
            error_format(err, "an event is larger than 64 MiB");
            return lose_place(watch);
        }
        if (!line_end)
            break;
        if (watch->line.length && take_event(watch, err) < 0)
            return -1;
        watch->line.length = 0;
        at = line_end + 1;
    }
    return 0;
}

static int follow_events(struct watch *watch, struct kube_exchange *exchange, struct error *err)
{
    int64_t started_ms = clock_ms();
    int timeout_s = random_between(watch, LEAST_WATCH_S, MOST_WATCH_S);
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "%s?watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", watch->watcher->path, timeout_s);
    buffer_add_url_part(&path, "&resourceVersion=", json_string_value(watch->version));
    add_selector(watch, &path);
    *exchange = (struct kube_exchange){.path = path.data,
                                       .deadline_ms = started_ms + timeout_s * 1000 + WATCH_GRACE_MS,
                                       .stream = take_stream,
                                       .context = watch};
    int result = get(watch, exchange, err);
    buffer_free(&watch->line);
    if (clock_ms() - started_ms < HEALTHY_WATCH_MS)
        return result < 0 ? -1 : error_set(err, "the server ended the watch at once");
    if (!exchange->reply.length)
        watch->backoff_ms = FIRST_BACKOFF_MS;
    return result;
}

static void back_off(struct watch *watch, int64_t retry_after_ms)
{
    int64_t wait_ms = random_between(watch, watch->backoff_ms / 2, watch->backoff_ms);
    watch->backoff_ms = MIN(2 * watch->backoff_ms, MOST_BACKOFF_MS);
    const int *relist_fd = watch->watcher->relist_fd;
    struct pollfd ends[] = {{.fd = watch->stop->fd, .events = POLLIN},
                            {.fd = relist_fd ? *relist_fd : -1, .events = POLLIN}};
    if (stop_sleep(watch->stop, MIN(retry_after_ms, MOST_RETRY_AFTER_MS)))
        poll(ends, ARRAY_LEN(ends), MAX(wait_ms - retry_after_ms, 0));
}

static bool heed_relist(struct watch *watch)
{
    const int *relist_fd = watch->watcher->relist_fd;
    if (!relist_fd || eventfd_read(*relist_fd, &(eventfd_t){0}) < 0)
        return false;
    lose_place(watch);
    watch->backoff_ms = FIRST_BACKOFF_MS;
    return true;
}

/* One page or one watch. */
static int step(struct watch *watch)
{
    AUTO_EXCHANGE exchange = {0};
    struct error err;
    heed_relist(watch);
    bool listing = !watch->version;
    int result = listing ? list_page(watch, &exchange, &err) : follow_events(watch, &exchange, &err);
    if (result < 0 && !watch->stop->raised && !heed_relist(watch)) {
        log_warn(listing ? "list failed" : "watch failed", "path", watch->watcher->path, "error", err.text, "next",
                 watch->version ? "watch" : "list");
        back_off(watch, exchange.retry_after_ms);
    }
    return result;
}

/* Steps until the client is stopped or, with `list_only`, until the list is whole or has failed. */
static int run(struct kube_client *client, const struct kube_watcher *watcher, bool list_only)
{
    const struct kube_server *server = kube_client_server(client);
    struct watch watch = {watcher, &server->stop, kube_connection_create(server), .backoff_ms = FIRST_BACKOFF_MS,
                          .seed = clock_ns()};
    int result = 0;
    while (list_only ? result == 0 && !watch.version : !watch.stop->raised && !watch.absent)
        result = step(&watch);
    lose_place(&watch);
    kube_connection_destroy(watch.connection);
    return result;
}

void kube_watch(struct kube_client *client, const struct kube_watcher *watcher)
{
    run(client, watcher, false);
}

int kube_list(struct kube_client *client, const struct kube_watcher *watcher)
{
    return run(client, watcher, true);
}
