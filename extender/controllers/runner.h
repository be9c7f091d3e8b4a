/* extender/controllers/runner.h: runs the controllers. Each has threads of its own, so one that hangs delays no other,
 * and a task that hangs leaves the controller's other threads to its other tasks. */
#pragma once
#include "extender/controllers/controllers.h"

struct runner *runner_create(struct service *service);
void runner_start(struct runner *runner);
/* Has an idle controller look for work now. Accepts a NULL runner. */
void runner_hurry(struct runner *runner, step_function *step);
/* Waits for the threads. Call once the service is stopping. */
void runner_stop(struct runner *runner);
void runner_destroy(struct runner *runner);
