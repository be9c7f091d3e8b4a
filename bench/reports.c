#include "bench/reports.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/kube/memory_file.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "bench/driver.h"
#include "bench/samples.h"

#define GZIP "Accept-Encoding: gzip\r\n"

enum {
    EXIT_NO_FIT = 3, /* of what-if */
    CALLS = 15,
    COMMAND_RUNS = 3,
    POLL_MS = 100,
    ROUNDS = 4,
    ROUND_MS = 1000,
};

/* A served cluster, with one pod that cannot fit, for explain and what-if. */
struct stage {
    struct fleet *fleet;
    struct peer peer;
    struct driver driver;
    struct memory_file cluster, job;
};

static void stage_open(struct stage *stage, char *gpupack, size_t node_count, unsigned seed)
{
    stage->fleet = fleet_create(node_count, false, true, seed);
    stage->peer = driver_serve(gpupack, stage->fleet, false);
    stage->driver = driver_create(stage->fleet, false);
    json_auto_t *pod = fleet_pod(stage->fleet, 0);
    json_object_update_new(tree_get(pod, "metadata"), json_pack("{s:s, s:s}", "name", "big", "uid", "big"));
    json_object_set_new(json_array_get(tree_get(pod, "spec", "containers"), 0), "resources",
                        json_pack("{s:{s:i}}", "limits", "gpupack.io/gpus", 8));
    AUTO_BUFFER job = {0};
    AUTO_BUFFER offer = {0};
    tree_write(pod, &job);
    buffer_printf(&offer, "{\"NodeNames\":[],\"Pod\":%s}", job.data);
    peer_call(&stage->peer, "POST", "/filter", &offer);
    struct error why;
    if (memory_file_open(&stage->cluster, stage->fleet->saved.data, &why) < 0 ||
        memory_file_open(&stage->job, job.data, &why) < 0)
        errx(EXIT_FAILURE, "%s", why.text);
}

static void stage_close(struct stage *stage)
{
    memory_file_close(&stage->cluster);
    memory_file_close(&stage->job);
    peer_stop(&stage->peer);
    driver_destroy(&stage->driver);
    fleet_destroy(stage->fleet);
}

static void place_pod(struct stage *stage)
{
    size_t pod = driver_next_pod(&stage->driver);
    struct label node = driver_decide(&stage->driver, &stage->peer);
    if (*node.text)
        driver_bind(&stage->driver, &stage->peer, pod, node);
}

static double time_endpoint(struct stage *stage, const char *path, const char *headers, bool unchanged)
{
    AUTO_SAMPLES times = {0};
    for (int i = 0; i < CALLS; i++) {
        AUTO_BUFFER condition = {0};
        place_pod(stage);
        if (unchanged) {
            peer_get(&stage->peer, path, headers);
            const char *tag = strstr(stage->peer.reply.data, "ETag:") + strlen("ETag:");
            buffer_printf(&condition, "If-None-Match:%.*s\r\n", (int)strcspn(tag, "\r"), tag);
        }
        int64_t before_ns = stage->peer.busy_ns;
        peer_get(&stage->peer, path, unchanged ? condition.data : headers);
        samples_add(&times, stage->peer.busy_ns - before_ns);
    }
    return samples_quantile(&times, 0.5);
}

/* Standard error is left alone, so that a command that fails says why. */
static double time_command(char *const argv[], int allowed_status)
{
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    AUTO_SAMPLES times = {0};
    for (int i = 0; i < COMMAND_RUNS; i++) {
        int64_t start_ns = clock_ns();
        pid_t pid;
        int status;
        if (posix_spawn(&pid, argv[0], &quiet, NULL, argv, environ) != 0 || waitpid(pid, &status, 0) < 0 ||
            !WIFEXITED(status) || (WEXITSTATUS(status) && WEXITSTATUS(status) != allowed_status))
            errx(EXIT_FAILURE, "gpupack %s failed", argv[1]);
        samples_add(&times, clock_ns() - start_ns);
    }
    posix_spawn_file_actions_destroy(&quiet);
    return samples_quantile(&times, 0.5);
}

/* The child opens this process's descriptor, which it does not inherit. */
static struct label path_for_child(const struct memory_file *file)
{
    struct label path;
    snprintf(path.text, sizeof path.text, "/proc/%d/fd/%s", getpid(), strrchr(file->path, '/') + 1);
    return path;
}

static void print_commands(struct stage stages[2], char *gpupack)
{
    static const char *const names[] = {"gpupack status", "gpupack explain", "what-if, from a file"};
    double micros[2][ARRAY_LEN(names)];
    for (int i = 0; i < 2; i++) {
        struct label server, cluster = path_for_child(&stages[i].cluster), job = path_for_child(&stages[i].job);
        snprintf(server.text, sizeof server.text, "http://127.0.0.1:%d", stages[i].peer.port);
        micros[i][0] = time_command((char *[]){gpupack, "status", "--server", server.text, NULL}, 0);
        micros[i][1] =
            time_command((char *[]){gpupack, "explain", "big", "-n", "bench", "--server", server.text, NULL}, 0);
        micros[i][2] =
            time_command((char *[]){gpupack, "simulate", "--cluster", cluster.text, "-f", job.text, NULL}, EXIT_NO_FIT);
    }
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        printf("%-32s %10.0f %11.0f\n", names[i], micros[0][i], micros[1][i]);
}

static void print_endpoints(struct stage stages[2])
{
    AUTO_BUFFER one_node = {0};
    buffer_printf(&one_node, "/state?node=%s", fleet_node_name(99).text);
    const struct {
        const char *name, *path, *headers;
        bool unchanged;
    } rows[] = {
        {"/state", "/state", "", false},
        {"/state, gzipped", "/state", GZIP, false},
        {"/state, summary", "/state?summary=true", "", false},
        {"/state, one node", one_node.data, "", false},
        {"/state, 304", "/state", "", true},
        {"/metrics", "/metrics", "", false},
        {"/explain", "/explain?namespace=bench&name=big", "", false},
        {"/", "/", "", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        double small = time_endpoint(&stages[0], rows[i].path, rows[i].headers, rows[i].unchanged);
        printf("%-32s %10.0f %11.0f\n", rows[i].name, small,
               time_endpoint(&stages[1], rows[i].path, rows[i].headers, rows[i].unchanged));
    }
}

/* It writes a byte to `tally` for each reply. */
static pid_t start_poller(int port, const char *headers, int tally)
{
    pid_t pid = fork();
    if (pid < 0)
        err(EXIT_FAILURE, "fork");
    if (pid)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct peer peer = {.port = port};
    peer_connect(&peer);
    for (int64_t due_ms = clock_ms();; due_ms += POLL_MS) {
        struct timespec due = clock_deadline(due_ms);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        peer_get(&peer, "/state", headers);
        if (write(tally, "", 1) < 0)
            _exit(EXIT_FAILURE);
    }
}

/* `headers` is NULL for no poller. Returns how many polls were answered. */
static size_t filter_for_a_round(struct stage *stage, const char *headers, struct samples *times)
{
    int tally[2];
    if (pipe(tally) < 0)
        err(EXIT_FAILURE, "pipe");
    /* So that the poller does not start with the backlog of the round before. */
    peer_get(&stage->peer, "/state", headers ? headers : "");
    pid_t poller = headers ? start_poller(stage->peer.port, headers, tally[1]) : 0;
    close(tally[1]);
    for (int64_t end_ms = clock_ms() + ROUND_MS; clock_ms() < end_ms;) {
        place_pod(stage);
        samples_add(times, stage->driver.filter_ns);
    }
    if (poller) {
        kill(poller, SIGKILL);
        waitpid(poller, NULL, 0);
    }
    char polls[2 * ROUND_MS / POLL_MS];
    ssize_t count = read(tally[0], polls, sizeof polls);
    close(tally[0]);
    return MAX(count, 0);
}

static void print_poller_cost(struct stage *stage)
{
    struct {
        const char *name, *headers;
        struct samples times;
        size_t polls;
    } rows[] = {{.name = "filter p99, no poller"},
                {.name = "filter p99, polling /state", .headers = ""},
                {.name = "filter p99, polling it gzipped", .headers = GZIP}};
    for (int round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < ARRAY_LEN(rows); i++)
            rows[i].polls += filter_for_a_round(stage, rows[i].headers, &rows[i].times);
    double base = samples_quantile(&rows[0].times, 0.99);
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        double p99 = samples_quantile(&rows[i].times, 0.99);
        printf("%-32s %10s %11.0f %5.1fx at %.1f polls/s\n", rows[i].name, "", p99, p99 / base,
               1000.0 * rows[i].polls / (ROUNDS * ROUND_MS));
        samples_free(&rows[i].times);
    }
}

void time_reports(char *gpupack, unsigned seed)
{
    struct stage stages[2] = {0};
    stage_open(&stages[0], gpupack, 100, seed);
    stage_open(&stages[1], gpupack, 5000, seed);
    printf("\nReports, as medians, with a pod placed between calls\n%-32s %10s %11s\n", "", "100 nodes", "5000 nodes");
    print_endpoints(stages);
    print_commands(stages, gpupack);
    print_poller_cost(&stages[1]);
    stage_close(&stages[0]);
    stage_close(&stages[1]);
}
