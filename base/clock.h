/* base/clock.h: reading the time, and waiting for it. The simulation links its own clock in place of clock.c. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Time that never jumps. */
int64_t clock_ns(void);
/* The date and time, which may. */
struct timespec clock_wall(void);

void clock_sleep(int64_t duration_ms);
/* Waits on the condition, with its lock held. False once clock_ms() has reached until_ms. */
bool clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t until_ms);

static inline int64_t clock_ms(void)
{
    return clock_ns() / 1000000;
}

/* For the waits that take a CLOCK_MONOTONIC deadline. */
static inline struct timespec clock_deadline(int64_t at_ms)
{
    return (struct timespec){.tv_sec = at_ms / 1000, .tv_nsec = at_ms % 1000 * 1000000};
}
