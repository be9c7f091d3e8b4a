#include "extender/controllers/runner.h"

#include <stdlib.h>

#include "base/backoff.h"
#include "base/clock.h"

enum {
    IDLE_MS = 20,
    FIRST_PAUSE_MS = 250,
    MOST_PAUSE_MS = 1000,
};

/* The threads of one controller. */
struct crew {
    struct service *service;
    const struct controller *controller;
    pthread_t *threads;
    size_t thread_count;
    pthread_mutex_t turn; /* held by the one thread that is waiting for the next step; taken before `lock` */
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    enum step last;
    struct backoff next;
};

struct runner {
    struct crew *crews;
};

/* False once the service is stopping. */
static bool await_turn(struct crew *crew)
{
    pthread_mutex_lock(&crew->turn);
    pthread_mutex_lock(&crew->lock);
    while (!crew->service->stopping && clock_ms() < crew->next.due_ms)
        clock_wait(&crew->changed, &crew->lock, crew->next.due_ms);
    /* Unless there is a backlog, another thread joins in only if this step turns out slow. */
    if (crew->last != STEP_DONE)
        crew->next.due_ms = clock_ms() + MAX(crew->next.pause_ms, IDLE_MS);
    pthread_mutex_unlock(&crew->lock);
    pthread_mutex_unlock(&crew->turn);
    return !crew->service->stopping;
}

static void end_turn(struct crew *crew, enum step step)
{
    pthread_mutex_lock(&crew->lock);
    crew->last = step;
    if (step == STEP_FAULT) {
        backoff_extend(&crew->next, clock_ms(), FIRST_PAUSE_MS, MOST_PAUSE_MS);
    } else if (step == STEP_DONE) {
        crew->next = (struct backoff){0};
        pthread_cond_signal(&crew->changed);
    } else {
        crew->next.pause_ms = 0;
    }
    pthread_mutex_unlock(&crew->lock);
}

static void *work(void *context)
{
    struct crew *crew = context;
    while (await_turn(crew))
        end_turn(crew, controller_step(crew->controller, crew->service));
    return NULL;
}

struct runner *runner_create(struct service *service)
{
    struct runner *runner = NEW(struct runner);
    runner->crews = new_array(controller_count, sizeof *runner->crews);
    for (size_t i = 0; i < controller_count; i++)
        runner->crews[i] = (struct crew){.service = service,
                                         .controller = &controllers[i],
                                         .turn = PTHREAD_MUTEX_INITIALIZER,
                                         .lock = PTHREAD_MUTEX_INITIALIZER,
                                         .changed = PTHREAD_COND_INITIALIZER};
    return runner;
}

void runner_start(struct runner *runner)
{
    for (struct crew *crew = runner->crews; crew < runner->crews + controller_count; crew++)
        for (int i = 0; i < crew->controller->most_at_once; i++)
            if (controller_is_needed(crew->controller, crew->service))
                *APPEND(crew->threads, crew->thread_count) = thread_start(work, crew);
}

static void rouse(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    if (crew->last == STEP_IDLE)
        crew->next.due_ms = 0;
    pthread_cond_signal(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
}

void runner_hurry(struct runner *runner, step_function *step)
{
    for (size_t i = 0; runner && i < controller_count; i++)
        if (controllers[i].step == step)
            rouse(&runner->crews[i]);
}

void runner_stop(struct runner *runner)
{
    for (struct crew *crew = runner->crews; crew < runner->crews + controller_count; crew++) {
        rouse(crew);
        for (size_t i = 0; i < crew->thread_count; i++)
            pthread_join(crew->threads[i], NULL);
        free(crew->threads);
    }
}

void runner_destroy(struct runner *runner)
{
    free(runner->crews);
    free(runner);
}
