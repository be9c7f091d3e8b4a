/* Timers and fibers, and base/clock.h on top of them. */
#undef _FORTIFY_SOURCE /* which forbids a jump to another stack */
#include <sanitizer/common_interface_defs.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/clock.h"
#include "tests/simulation/simulation.h"

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

enum {
    STACK_BYTES = 1 << 20,
    MAX_TIMERS = 1024,
    CONDITION_POLL_MS = 100,
    EPOCH_S = 1700000000,
};

/* A switch is a jump, since swapcontext() costs a system call. */
struct fiber {
    sigjmp_buf resume_at;
    const void *stack;
    size_t stack_bytes;
    void *fake_stack; /* AddressSanitizer's */
    bool entered;
    int host;
    job *run;
    void *context, *local;
    struct fiber *next_idle;
};

static struct timer {
    int64_t at_ms;
    job *run;
    void *context;
} timers[MAX_TIMERS]; /* the soonest last */
static size_t timer_count;
static struct fiber outside = {.entered = true}, *current = &outside, *idle;

void time_after(int64_t delay_ms, job *run, void *context)
{
    EXPECT(timer_count < MAX_TIMERS, "too much is under way at once");
    struct timer timer = {sim.now_ms + MAX(delay_ms, 0), run, context};
    size_t at = timer_count++;
    for (; at && timers[at - 1].at_ms <= timer.at_ms; at--)
        timers[at] = timers[at - 1];
    timers[at] = timer;
}

static void run_soonest(void)
{
    struct timer timer = timers[--timer_count];
    sim.now_ms = timer.at_ms;
    timer.run(timer.context);
}

void time_pass(int64_t duration_ms)
{
    int64_t until_ms = sim.now_ms + duration_ms;
    while (timer_count && timers[timer_count - 1].at_ms <= until_ms)
        run_soonest();
    sim.now_ms = until_ms;
}

void time_run_out(void)
{
    while (timer_count)
        run_soonest();
}

static void arrive(void)
{
    bool from_outside = current != &outside;
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(current->fake_stack, from_outside ? &outside.stack : NULL,
                                        from_outside ? &outside.stack_bytes : NULL);
}

static void run_jobs(void);

static void enter(struct fiber *fiber)
{
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = (stack_t){.ss_sp = (void *)fiber->stack, .ss_size = fiber->stack_bytes};
    makecontext(&start, run_jobs, 0);
    fiber->entered = true;
    setcontext(&start);
}

static void switch_to(struct fiber *fiber)
{
    if (sigsetjmp(current->resume_at, false)) {
        arrive();
        return;
    }
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&current->fake_stack, fiber->stack, fiber->stack_bytes);
    current = fiber;
    if (!fiber->entered)
        enter(fiber);
    siglongjmp(fiber->resume_at, 1);
}

static void run_jobs(void)
{
    for (arrive();; switch_to(&outside)) {
        current->run(current->context);
        current->next_idle = idle;
        idle = current;
    }
}

static void resume(void *context)
{
    struct fiber *fiber = context;
    if (fiber->host != NO_HOST && sim.now_ms < sim.paused_until_ms[fiber->host])
        time_after(sim.paused_until_ms[fiber->host] - sim.now_ms + random_below(20), resume, fiber);
    else
        switch_to(fiber);
}

void fiber_start(int host, job *run, void *context)
{
    if (!idle) {
        idle = NEW(struct fiber);
        idle->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        idle->stack_bytes = STACK_BYTES;
        EXPECT(idle->stack != MAP_FAILED, "no memory for a stack");
    }
    struct fiber *fiber = idle;
    idle = fiber->next_idle;
    fiber->host = host;
    fiber->run = run;
    fiber->context = context;
    fiber->local = NULL;
    time_after(0, resume, fiber);
}

struct fiber *fiber_current(void)
{
    return current;
}

void **fiber_local(void)
{
    return &current->local;
}

void fiber_sleep(int64_t duration_ms)
{
    time_after(duration_ms, resume, current);
    switch_to(&outside);
}

void fiber_wake(struct fiber *fiber, int64_t at_ms)
{
    for (size_t i = 0; i < timer_count && timers[i].at_ms > at_ms; i++) {
        if (timers[i].context == fiber) {
            memmove(&timers[i], &timers[i + 1], (--timer_count - i) * sizeof *timers);
            time_after(at_ms - sim.now_ms, resume, fiber);
            return;
        }
    }
}

int64_t clock_ns(void)
{
    return sim.now_ms * 1000000;
}

/* No two readings are the same, as with a real one. */
struct timespec clock_wall(void)
{
    return (struct timespec){EPOCH_S + sim.now_ms / 1000, sim.now_ms % 1000 * 1000000 + random_below(1000000)};
}

void clock_sleep(int64_t duration_ms)
{
    fiber_sleep(duration_ms);
}

/* A wait may always end for no reason, so no signal is needed. */
bool clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t until_ms)
{
    (void)condition;
    pthread_mutex_unlock(lock);
    fiber_sleep(MIN(until_ms - sim.now_ms, CONDITION_POLL_MS));
    pthread_mutex_lock(lock);
    return sim.now_ms < until_ms;
}
