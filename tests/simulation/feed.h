/* tests/simulation/feed.h: what a watch has yet to deliver. */
#pragma once
#include "tests/simulation/simulation.h"

enum object_kind {
    KIND_POD,
    KIND_NODE,
    KIND_BUDGET,
    KIND_COUNT,
};

struct watch_event {
    struct watch_event *prev, *next;
    enum object_kind kind;
    json_t *tree;
    bool deleted;
    long version;
    int64_t due_ms;
};

struct feed {
    struct feed *next;
    unsigned kinds;       /* one bit each */
    struct fiber *reader; /* while it waits for an event */
    struct watch_event *events;
    bool cut;      /* it gets no events, and its reader must list again */
    bool current;  /* its reader knows all that came before its events */
    long position; /* otherwise, the version up to which it does */
    int64_t stalled_until_ms;
};

/* It starts cut. */
void feed_open(struct feed *feed, unsigned kinds);
void feed_close(struct feed *feed);
void feed_cut(struct feed *feed);
void feeds_publish(enum object_kind kind, json_t *tree, bool deleted);

/* The version up to which its reader has heard everything. */
long feed_position(const struct feed *feed);
/* False if no event is due. The caller frees the tree. */
bool feed_take(struct feed *feed, struct watch_event *out);
/* Sleeps until an event may be due, but no longer than that. */
void feed_await(struct feed *feed, int64_t most_ms);
