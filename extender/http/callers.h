/* extender/http/callers.h: the open connections of one listener. Ends those that are late or in the way. */
#pragma once
#include <stdatomic.h>

#include "base/base.h"
#include "base/threads.h"

struct caller {
    int socket_fd;
    _Atomic int64_t deadline_ms;
    atomic_bool keeps_place; /* otherwise it gives way to a newcomer when the listener is full */
    bool surplus;            /* it came when nobody could give way, and is to be refused */
    bool counted;
    struct caller *prev, *next;
};

struct callers {
    pthread_mutex_t lock; /* guards the rest, and each caller's links and `counted` */
    pthread_cond_t stop_due;
    pthread_t sweeper;
    struct caller *oldest;
    size_t count, most;
    bool stopping;
};
void callers_start(struct callers *callers, size_t most);
void callers_stop(struct callers *callers);

/* The socket must stay open from one call to the other. */
void callers_add(struct callers *callers, struct caller *caller);
void callers_remove(struct callers *callers, struct caller *caller);
