#include "extender/http/callers.h"

#include <sys/socket.h>
#include <utlist.h>

#include "base/clock.h"

enum {
    SWEEP_MS = 500
};

static void free_place(struct callers *callers, struct caller *caller)
{
    callers->count -= caller->counted;
    caller->counted = false;
}

/* The connection's own thread then finds it ended, and cleans up. */
static void hang_up(struct callers *callers, struct caller *caller)
{
    shutdown(caller->socket_fd, SHUT_RDWR);
    free_place(callers, caller);
}

static void *sweep(void *context)
{
    struct callers *callers = context;
    LOCK_MUTEX(&callers->lock);
    while (!callers->stopping) {
        int64_t now_ms = clock_ms();
        for (struct caller *caller = callers->oldest; caller; caller = caller->next)
            if (caller->deadline_ms < now_ms)
                hang_up(callers, caller);
        clock_wait(&callers->stop_due, &callers->lock, now_ms + SWEEP_MS);
    }
    return NULL;
}

void callers_start(struct callers *callers, size_t most)
{
    *callers = (struct callers){.lock = PTHREAD_MUTEX_INITIALIZER, .stop_due = PTHREAD_COND_INITIALIZER, .most = most};
    callers->sweeper = thread_start(sweep, callers);
}

void callers_stop(struct callers *callers)
{
    pthread_mutex_lock(&callers->lock);
    callers->stopping = true;
    pthread_cond_signal(&callers->stop_due);
    pthread_mutex_unlock(&callers->lock);
    pthread_join(callers->sweeper, NULL);
}

void callers_add(struct callers *callers, struct caller *caller)
{
    LOCK_MUTEX(&callers->lock);
    for (struct caller *other = callers->oldest; other && callers->count == callers->most; other = other->next)
        if (other->counted && !other->keeps_place)
            hang_up(callers, other);
    caller->counted = callers->count < callers->most;
    caller->surplus = !caller->counted;
    callers->count += caller->counted;
    DL_APPEND(callers->oldest, caller);
}

void callers_remove(struct callers *callers, struct caller *caller)
{
    LOCK_MUTEX(&callers->lock);
    free_place(callers, caller);
    DL_DELETE(callers->oldest, caller);
}
