/* extender/leader/term.h: how the fence and the watchers take a new term through its steps. leader.c keeps them. */
#pragma once
#include "extender/service.h"

struct term {
    uint64_t number;
    char name[48]; /* unlike that of any other term, of any replica */
};

/* What a term must list afresh after its fence, since a standby's watches may have stalled. */
enum term_list {
    TERM_NODES,
    TERM_PODS,
    TERM_LIST_COUNT,
};

/* Gives the term that this replica holds, and whether that still needs its fence. */
bool term_needs_fence(struct service *service, struct term *term);
/* Makes the watchers list again. */
void term_fenced(struct service *service, const struct term *term);

/* Waits for the first round of the election and, if that is won, for the fence, so that one list serves.
 * Returns the watcher's relist_fd. */
const int *term_await_first_list(struct service *service, enum term_list list);
void term_listing(struct service *service, enum term_list list);
void term_listed(struct service *service, enum term_list list);
