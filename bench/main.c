/* Times decisions in process, and over HTTP in turn with a do-nothing extender.
 * Usage: gpupack-bench GPUPACK FLOOR [quick | reports] */
#include <err.h>
#include <malloc.h>
#include <stdio.h>

#include "base/clock.h"
#include "bench/driver.h"
#include "bench/reports.h"
#include "bench/samples.h"

enum {
    WARM_UP_PODS = 100
};

struct setup {
    char *gpupack, *floor;
    size_t pods;
    unsigned seed;
};

struct http_case {
    const char *name;
    size_t node_count;
    bool plugin, whole_nodes, shortlist;
};

static double heap_megabytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (heap.uordblks + heap.hblkhd) / 1e6;
}

static void time_in_process(const struct setup *setup, size_t node_count)
{
    double megabytes_before = heap_megabytes();
    struct fleet *fleet = fleet_create(node_count, false, false, setup->seed);
    struct decision decision = {.count = node_count};
    decision.nodes = new_array(node_count, sizeof *decision.nodes);
    decision.costs = new_array(node_count, sizeof *decision.costs);
    for (size_t i = 0; i < node_count; i++) {
        size_t other = fleet_random(fleet, i + 1);
        decision.nodes[i] = decision.nodes[other];
        decision.nodes[other] = i;
    }
    AUTO_SAMPLES times = {0};
    size_t placed = 0;
    for (size_t i = 0; i < setup->pods; i++) {
        size_t number = fleet->pods_made++;
        json_auto_t *pod = fleet_pod(fleet, number);
        int64_t start_ns = clock_ns();
        if (fleet_place(fleet, pod, &decision, NULL) != NO_NODE) {
            *APPEND(fleet->running, fleet->running_count) = number;
            ledger_pod_gone(fleet->ledger, fleet_pod_name(fleet_pick_leaver(fleet)).text);
            placed++;
        }
        samples_add(&times, clock_ns() - start_ns);
    }
    printf("%7zu %8zu %14.0f %10.0f %8.0f %9.1f\n", node_count, fleet->running_count, 1e6 * placed / times.total_micros,
           samples_quantile(&times, 0.5), samples_quantile(&times, 0.99), heap_megabytes() - megabytes_before);
    free(decision.nodes);
    free(decision.costs);
    fleet_destroy(fleet);
}

static struct label time_decision(struct driver *driver, struct peer *peer, struct samples *times)
{
    int64_t before_ns = peer->busy_ns;
    struct label node = driver_decide(driver, peer);
    if (times)
        samples_add(times, peer->busy_ns - before_ns);
    return node;
}

static void time_over_http(const struct setup *setup, const struct http_case *row)
{
    struct fleet *fleet = fleet_create(row->node_count, row->plugin, true, setup->seed);
    struct peer ours = driver_serve(setup->gpupack, fleet, row->shortlist),
                floor = peer_start((char *[]){setup->floor, NULL});
    struct driver driver = driver_create(fleet, row->whole_nodes);
    AUTO_SAMPLES our_times = {0};
    AUTO_SAMPLES floor_times = {0};
    size_t placed = 0, pods = WARM_UP_PODS + setup->pods / (row->whole_nodes ? 20 : 1);
    for (size_t i = 0; i < pods; i++) {
        size_t pod = driver_next_pod(&driver);
        bool counted = i >= WARM_UP_PODS, floor_first = i % 2;
        if (floor_first)
            time_decision(&driver, &floor, counted ? &floor_times : NULL);
        struct label node = time_decision(&driver, &ours, counted ? &our_times : NULL);
        if (!floor_first)
            time_decision(&driver, &floor, counted ? &floor_times : NULL);
        if (*node.text)
            driver_bind(&driver, &ours, pod, node);
        placed += *node.text != '\0';
    }
    double base = samples_quantile(&floor_times, 0.5), median = samples_quantile(&our_times, 0.5);
    double p99 = samples_quantile(&our_times, 0.99);
    printf("%-24s %6zu %7.0f %7.0f %6.0f-%-6.0f %7.0f %7.1fx %6.1fx %10.0f\n", row->name, row->node_count, base, median,
           samples_quantile(&our_times, 0.1), samples_quantile(&our_times, 0.9), p99, median / base, p99 / base,
           1e9 * placed / ours.busy_ns);
    peer_stop(&ours);
    peer_stop(&floor);
    driver_destroy(&driver);
    fleet_destroy(fleet);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: gpupack-bench GPUPACK FLOOR [quick | reports]");
    bool quick = argc > 3 && strcmp(argv[3], "quick") == 0;
    struct setup setup = {argv[1], argv[2], quick ? 1500 : 6000, time(NULL) % 100000};
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("Nodes of 8 cards, 70%% full; %d shapes; a deletion for each bind; seed %u. Times are in microseconds.\n\n",
           FLEET_SHAPES, setup.seed);

    if (argc > 3 && strcmp(argv[3], "reports") == 0) {
        time_reports(setup.gpupack, setup.seed);
        return 0;
    }

    static const size_t sizes[] = {100, 1000, 5000, 50000};
    printf("In process\n%7s %8s %14s %10s %8s %9s\n", "nodes", "pods", "placements/s", "median", "p99", "heap MB");
    for (size_t i = 0; i < ARRAY_LEN(sizes) - quick; i++)
        time_in_process(&setup, sizes[i]);

    static const struct http_case cases[] = {
        {"fractions", 100, false, false, false},       {"fractions", 1000, false, false, false},
        {"fractions", 5000, false, false, false},      {"fractions, --shortlist", 5000, false, false, true},
        {"plugin requests", 5000, true, false, false}, {"nodeCacheCapable: false", 5000, false, true, false},
    };
    printf("\nFilter and prioritize over HTTP; ratios are to the floor's median\n%-24s %6s %7s %7s %13s %7s %8s %7s "
           "%10s\n",
           "", "nodes", "floor", "median", "p10-p90  ", "p99", "median", "p99", "placed/s");
    for (size_t i = 0; i < (quick ? 3 : ARRAY_LEN(cases)); i++)
        time_over_http(&setup, &cases[i]);
    if (!quick)
        time_reports(setup.gpupack, setup.seed);
    return 0;
}
