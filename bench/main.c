/* Placements a second, in process and over HTTP. Usage: gpupack-bench GPUPACK */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/base/clock.h"
#include "bench/driver.h"

enum {
    PLACEMENTS = 3000
};

static double in_process_per_second(size_t node_count)
{
    struct fleet *fleet = fleet_create(node_count, false, false, 1);
    struct decision decision = {node_count, new_array(node_count, sizeof(uint32_t)),
                                new_array(node_count, sizeof(float)), 0};
    for (size_t i = 0; i < node_count; i++)
        decision.nodes[i] = i;
    int64_t busy_ns = 0;
    size_t placed = 0;
    for (size_t i = 0; i < PLACEMENTS; i++) {
        size_t number = fleet->pods_made++;
        json_auto_t *pod = fleet_pod(fleet, number);
        int64_t start_ns = clock_ns();
        if (fleet_place(fleet, pod, &decision, NULL) != NO_NODE) {
            *APPEND(fleet->running, fleet->running_count) = number;
            ledger_pod_gone(fleet->ledger, fleet_pod_name(fleet_pick_leaver(fleet)).text);
            placed++;
        }
        busy_ns += clock_ns() - start_ns;
    }
    free(decision.nodes);
    free(decision.costs);
    fleet_destroy(fleet);
    return 1e9 * placed / busy_ns;
}

static struct peer serve(char *program, const struct fleet *fleet)
{
    char path[32];
    int file = memfd_create("cluster", 0);
    if (file < 0 || write(file, fleet->saved.data, fleet->saved.length) != (ssize_t)fleet->saved.length)
        err(EXIT_FAILURE, "saving the cluster");
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct peer peer = peer_start((char *[]){program, "serve", "--listen", "127.0.0.1:0", "--cluster", path, NULL});
    close(file);
    return peer;
}

static double http_per_second(char *program, size_t node_count)
{
    struct fleet *fleet = fleet_create(node_count, false, true, 1);
    struct peer peer = serve(program, fleet);
    struct driver driver = driver_create(fleet, false);
    size_t placed = 0;
    for (size_t i = 0; i < PLACEMENTS; i++) {
        size_t pod = driver_next_pod(&driver);
        struct label node = driver_decide(&driver, &peer);
        if (*node.text)
            driver_bind(&driver, &peer, pod, node);
        placed += *node.text != '\0';
    }
    peer_stop(&peer);
    driver_destroy(&driver);
    fleet_destroy(fleet);
    return 1e9 * placed / peer.busy_ns;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: gpupack-bench GPUPACK");
    static const size_t sizes[] = {100, 1000, 5000};
    printf("Placements a second (8 cards a node, 70%% full, %d shapes, one deletion for each bind)\n", FLEET_SHAPES);
    printf("%8s %12s %12s\n", "nodes", "in process", "over HTTP");
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
        printf("%8zu %12.0f %12.0f\n", sizes[i], in_process_per_second(sizes[i]), http_per_second(argv[1], sizes[i]));
    return 0;
}
