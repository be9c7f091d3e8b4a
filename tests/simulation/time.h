/* tests/simulation/time.h: timers, and fibers, which stand in for threads. A fiber runs until it sleeps. */
#pragma once
#include "base/base.h"

enum {
    NO_HOST = -1
};

typedef void job(void *context);

struct fiber;
/* Whatever runs on a host stands still while that is paused. */
void fiber_start(int host, job *run, void *context);
struct fiber *fiber_current(void);
void fiber_sleep(int64_t duration_ms);
/* Cuts its sleep short, if that would last beyond at_ms. */
void fiber_wake(struct fiber *fiber, int64_t at_ms);
/* A slot for the running fiber's own use; NULL at its start. */
void **fiber_local(void);

/* The job must not sleep. */
void time_after(int64_t delay_ms, job *run, void *context);
/* Runs all that falls due. For use outside fibers. */
void time_pass(int64_t duration_ms);
/* The same until nothing is left. */
void time_run_out(void);
