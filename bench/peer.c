#include "bench/peer.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define LOGGED_ADDRESS "\"address\":\"127.0.0.1:"

static void read_more(int from, struct buffer *into)
{
    buffer_reserve(into, 1 << 18);
    ssize_t length = read(from, into->data + into->length, into->capacity - into->length - 1);
    if (length <= 0)
        errx(EXIT_FAILURE, "the extender went away: %.500s", into->data);
    into->length += length;
    into->data[into->length] = '\0';
}

void peer_connect(struct peer *peer)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    address.sin_port = htons(peer->port);
    peer->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int on = 1;
    setsockopt(peer->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(peer->socket, (struct sockaddr *)&address, sizeof address) < 0)
        err(EXIT_FAILURE, "connect");
}

struct peer peer_start(char *const argv[])
{
    int log[2];
    if (pipe2(log, O_CLOEXEC) < 0)
        err(EXIT_FAILURE, "pipe");
    struct peer peer = {.pid = fork(), .log = log[0]};
    if (peer.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(log[1], STDERR_FILENO);
        execv(argv[0], argv);
        err(EXIT_FAILURE, "%s", argv[0]);
    }
    close(log[1]);
    const char *logged = NULL;
    while (!logged) {
        read_more(peer.log, &peer.reply);
        logged = strstr(peer.reply.data, LOGGED_ADDRESS);
    }
    peer.port = strtol(logged + strlen(LOGGED_ADDRESS), NULL, 10);
    peer_connect(&peer);
    return peer;
}

void peer_stop(struct peer *peer)
{
    close(peer->socket);
    kill(peer->pid, SIGTERM);
    waitpid(peer->pid, NULL, 0);
    close(peer->log);
    buffer_free(&peer->reply);
}

static struct span exchange(struct peer *peer, const char *method, const char *path, const char *headers,
                            const struct buffer *body)
{
    char head[256];
    size_t head_length = snprintf(head, sizeof head,
                                  "%s %s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
                                  "%sContent-Length: %zu\r\n\r\n",
                                  method, path, headers, body->length);
    struct iovec parts[] = {{head, head_length}, {body->data, body->length}};
    int64_t start_ns = clock_ns();
    if (writev(peer->socket, parts, 2) != (ssize_t)(head_length + body->length))
        err(EXIT_FAILURE, "sending %s", path);

    struct buffer *reply = &peer->reply;
    const char *blank_line = NULL;
    for (reply->length = 0; !blank_line; blank_line = strstr(reply->data, "\r\n\r\n"))
        read_more(peer->socket, reply);
    const char *length_header = strstr(reply->data, "Content-Length:");
    bool unchanged = after_prefix(headers, "If-None-Match");
    if (!after_prefix(reply->data, unchanged ? "HTTP/1.1 304" : "HTTP/1.1 200") || !length_header)
        errx(EXIT_FAILURE, "%s answered %.500s", path, reply->data);
    size_t start = blank_line + 4 - reply->data,
           length = unchanged ? 0 : strtoul(length_header + strlen("Content-Length:"), NULL, 10);
    while (reply->length < start + length)
        read_more(peer->socket, reply);
    peer->busy_ns += clock_ns() - start_ns;
    return (struct span){reply->data + start, length};
}

struct span peer_call(struct peer *peer, const char *method, const char *path, const struct buffer *body)
{
    return exchange(peer, method, path, "", body);
}

void peer_get(struct peer *peer, const char *path, const char *headers)
{
    exchange(peer, "GET", path, headers, &(struct buffer){0});
}
