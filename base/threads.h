/* base/threads.h: starting threads, and holding locks. */
#pragma once
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

static inline pthread_mutex_t *mutex_take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void mutex_release(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* LOCK_MUTEX holds the mutex to the end of the block. */
#define HELD_MUTEX __attribute__((cleanup(mutex_release), unused)) pthread_mutex_t *
#define LOCK_MUTEX(mutex) HELD_MUTEX held_mutex = mutex_take(mutex)

/* Aborts on failure, as must() does. */
static inline pthread_t thread_start(void *(*run)(void *), void *context)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, context) != 0)
        abort();
    return thread;
}

/* Keeps SIGTERM and SIGINT for sigwait() on the result. Call before any thread starts, since threads inherit it. */
static inline sigset_t block_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}
