/* Runs EPISODES episodes, each afresh from a seed of its own, beginning with SEED. TRACE=1 prints all that happens. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "tests/simulation/api_server.h"
#include "tests/simulation/checks.h"

enum {
    DEFAULT_EPISODES = 150,
    STORMS = 3,
    NUDGES = 4,
    STORM_MS = 30000,
    LOOK_MS = 2000,
    QUIET_MS = 12000,            /* longer than any call is on its way */
    PATIENCE_MS = 2 * 60 * 1000, /* for the cluster to come to rest */
    LEAP_MS = 11 * 60 * 1000,    /* beyond the longest of gpupack's timers */
};

struct simulation sim;

static void print_line(const char *format, va_list arguments)
{
    printf("seed %ld, at %.3f s, version %ld: ", sim.seed, (double)sim.now_ms / 1000, sim.version);
    vprintf(format, arguments);
    putchar('\n');
}

void trace_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

/* It may be on any fiber, so nothing is unwound. */
void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

/* In place of base/log.c. */
void log_write(enum log_level level, const char *message, ...)
{
    (void)level;
    if (!sim.tracing)
        return;
    AUTO_BUFFER fields = {0};
    va_list arguments;
    va_start(arguments, message);
    for (const char *field; (field = va_arg(arguments, const char *));)
        buffer_printf(&fields, " %s", field);
    va_end(arguments);
    trace_line("  log: %s:%s", message, fields.data ?: "");
}

/* Time passes fastest for hosts that are paused. */
static void leap(void)
{
    TRACE("time leaps");
    for (int host = 0; host < HOSTS; host++)
        sim.paused_until_ms[host] = sim.now_ms + LEAP_MS;
    time_pass(LEAP_MS);
}

static void await(int (*check)(struct error *err), int64_t quiet_ms)
{
    /* A node that has failed to lend is paused for up to ten minutes, and distrusted for ten more. */
    int leaps_left = 0;
    FOR_EACH_NODE (node)
        leaps_left = lends(node) ? 2 : leaps_left;
    int64_t began_ms = sim.now_ms;
    struct error complaint = {"pods keep coming and going"};
    while (check(&complaint) < 0 || sim.now_ms < MAX(sim.stirred_ms, began_ms) + quiet_ms) {
        scheduler_sweep();
        time_pass(LOOK_MS);
        if (sim.now_ms < began_ms + PATIENCE_MS)
            continue;
        EXPECT(leaps_left-- > 0, "%s", complaint.text);
        leap();
        began_ms = sim.now_ms;
    }
}

static void come_to_rest(void)
{
    TRACE("the storm is over");
    await(check_cluster_at_rest, QUIET_MS);
    leap();
    await(check_ledger_at_rest, LOOK_MS);
}

/* With nothing else going on, the cheapest way to run an urgent pod is known exactly. */
static void send_probe(void)
{
    const struct model_node *unused;
    sim.probe = workload_add_probe();
    sim.probe_price = price_now(sim.probe, &unused);
    TRACE("%s is a probe, at the price %d", sim.probe->uid, sim.probe_price);
    await(check_cluster_at_rest, LOOK_MS);
    pod_delete(sim.probe);
    sim.probe = NULL;
    await(check_cluster_at_rest, 0);
}

static void run_episode(long seed)
{
    sim = (struct simulation){.seed = seed, .tracing = getenv("TRACE"), .now_ms = 1000};
    chance_seed(seed);
    schedulers_start();
    workload_start();
    for (int host = 0; host < HOSTS; host++)
        replica_start(host);
    for (int i = 0; i < STORMS; i++) {
        workload_run(STORM_MS);
        come_to_rest();
        send_probe();
        for (int nudge = 0; nudge < NUDGES; nudge++) {
            workload_nudge();
            await(check_cluster_at_rest, 0);
        }
    }
    sim.over = true;
    for (int host = 0; host < HOSTS; host++)
        replica_stop(host, false);
    time_run_out();
    api_free();
    model_free();
}

static long setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : fallback;
}

int main(void)
{
    long first = setting("SEED", 1), episodes = setting("EPISODES", DEFAULT_EPISODES), totals[TALLY_COUNT] = {0};
    static const char *const names[TALLY_COUNT] = {
        [TALLY_PODS] = "pods",
        [TALLY_BINDINGS] = "Bindings",
        [TALLY_TERMS] = "terms",
        [TALLY_EVICTIONS] = "evictions",
        [TALLY_AMENDMENTS] = "proposals amended",
        [TALLY_LOANS] = "loans",
        [TALLY_LOST_HOLDERS] = "lost holders",
        [TALLY_BORROWED_AGAIN] = "cards borrowed again",
        [TALLY_CARDS_LOST] = "sharers deleted",
        [TALLY_PROBES] = "probes",
    };
    for (long seed = first; seed < first + episodes; seed++) {
        run_episode(seed);
        for (size_t i = 0; i < TALLY_COUNT; i++)
            totals[i] += sim.tally[i];
    }
    for (size_t i = 0; i < TALLY_COUNT; i++)
        printf("%8ld %s\n", totals[i], names[i]);
    /* Checks of what never happened would prove nothing. */
    for (size_t i = 0; i < TALLY_COUNT && episodes >= DEFAULT_EPISODES; i++)
        EXPECT(totals[i] > 0, "there were no %s", names[i]);
    puts("[       OK ] the simulation found nothing wrong");
    return EXIT_SUCCESS;
}
