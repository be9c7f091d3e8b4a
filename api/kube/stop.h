/* api/kube/stop.h: a signal to stop that can be polled beside sockets. kube_client_stop() raises it for good. */
#pragma once
#include <poll.h>
#include <sys/eventfd.h>

#include "base/base.h"
#include "base/clock.h"

#define STOPPING "shutting down"

struct stop {
    int fd;
    _Atomic bool raised;
};

/* Returns false, early, if the signal is raised. */
static inline bool stop_sleep(const struct stop *stop, int64_t duration_ms)
{
    int64_t until_ms = clock_ms() + duration_ms;
    for (int64_t left_ms = duration_ms; left_ms > 0 && !stop->raised; left_ms = until_ms - clock_ms())
        poll(&(struct pollfd){.fd = stop->fd, .events = POLLIN}, 1, left_ms);
    return !stop->raised;
}
