/* extender/http/callers.h: the open connections of one listener. Ends those that are late or in the way. */
#pragma once
#include <stdatomic.h>

#include "base/base.h"

struct caller {
    int socket_fd;
    _Atomic int64_t deadline_ms;
    atomic_bool keeps_place; /* otherwise it gives way to a newcomer when the listener is full */
    bool surplus;            /* it came when nobody could give way, and is to be refused */
    bool counted;
    struct caller *prev, *next;
};

struct callers;
struct callers *callers_start(size_t most);
void callers_stop(struct callers *callers);

/* The socket must stay open from one call to the other. */
void callers_add(struct callers *callers, struct caller *caller);
void callers_remove(struct callers *callers, struct caller *caller);
