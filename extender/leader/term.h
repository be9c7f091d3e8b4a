/* extender/leader/term.h: how the fence and the pod watcher take a new term through its steps. leader.c keeps them. */
#pragma once
#include "extender/service.h"

struct term {
    uint64_t number;
    char name[48]; /* unlike that of any other term, of any replica */
};

/* Waits for a term that needs its fence. False once the service is stopping. */
bool term_await_unfenced(struct service *service, struct term *term);
/* Whether this replica is still in the term after the pause, which ends early if it is not. */
bool term_lasts(struct service *service, const struct term *term, int64_t pause_ms);
/* Makes the pod watcher list again. */
void term_fenced(struct service *service, const struct term *term);

/* Waits for the first round of the election and, if that is won, for the fence, so that one list of all pods serves.
 * Returns the watcher's relist_fd. */
const int *term_await_first_list(struct service *service);
void term_pods_listing(struct service *service);
void term_pods_listed(struct service *service);
