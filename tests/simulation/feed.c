#include "tests/simulation/feed.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    WORST_LAG_MS = 2000
};

static struct feed *feeds;

void feed_open(struct feed *feed, unsigned kinds)
{
    *feed = (struct feed){.kinds = kinds, .cut = true};
    LL_APPEND(feeds, feed);
}

void feed_cut(struct feed *feed)
{
    feed->position = feed_position(feed);
    feed->cut = true;
    feed->current = false;
    feed->stalled_until_ms = 0;
    struct watch_event *event, *next;
    DL_FOREACH_SAFE (feed->events, event, next) {
        json_decref(event->tree);
        free(event);
    }
    feed->events = NULL;
}

void feed_close(struct feed *feed)
{
    feed_cut(feed);
    LL_DELETE(feeds, feed);
}

static int64_t next_due_ms(const struct feed *feed)
{
    return feed->events ? MAX(feed->events->due_ms, feed->stalled_until_ms) : INT64_MAX;
}

void feeds_publish(enum object_kind kind, json_t *tree, bool deleted)
{
    for (struct feed *feed = feeds; feed; feed = feed->next) {
        if (feed->cut || !(feed->kinds >> kind & 1))
            continue;
        struct watch_event *event = NEW(struct watch_event);
        *event = (struct watch_event){.kind = kind,
                                      .tree = json_incref(tree),
                                      .deleted = deleted,
                                      .version = sim.version,
                                      .due_ms = sim.now_ms + random_delay_ms(sim.lag_ms, WORST_LAG_MS)};
        DL_APPEND(feed->events, event);
        if (feed->reader)
            fiber_wake(feed->reader, next_due_ms(feed));
    }
}

long feed_position(const struct feed *feed)
{
    if (!feed->current)
        return feed->position;
    return feed->events ? feed->events->version - 1 : sim.version;
}

bool feed_take(struct feed *feed, struct watch_event *out)
{
    struct watch_event *event = feed->events;
    if (!event || next_due_ms(feed) > sim.now_ms)
        return false;
    DL_DELETE(feed->events, event);
    *out = *event;
    free(event);
    return true;
}

void feed_await(struct feed *feed, int64_t most_ms)
{
    feed->reader = fiber_current();
    fiber_sleep(MIN(next_due_ms(feed) - sim.now_ms, most_ms));
    feed->reader = NULL;
}
