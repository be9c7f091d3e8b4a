/* bench/peer.h: an extender in a process of its own, and one kept-alive connection to it. Any fault ends the run. */
#pragma once
#include <sys/types.h>

#include "base/buffer.h"
#include "base/json/scan.h"

struct peer {
    pid_t pid;
    int port, socket, log;
    struct buffer reply;
    int64_t busy_ns; /* spent in calls, from the first byte sent to the last received */
};

/* The program must log the address that it listens on, as gpupack does. */
struct peer peer_start(char *const argv[]);
void peer_connect(struct peer *peer); /* to its port; peer_start() does this */
void peer_stop(struct peer *peer);
/* The reply's body, valid until the next call. */
struct span peer_call(struct peer *peer, const char *method, const char *path, const struct buffer *body);
/* Each of the headers ends in CRLF. If they start with If-None-Match, the reply must be a 304. */
void peer_get(struct peer *peer, const char *path, const char *headers);
