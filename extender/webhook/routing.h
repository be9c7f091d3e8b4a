/* extender/webhook/routing.h: whether gpupack takes the GPU pods that did not ask for it. It does only while it knows
 * that it could place them on every GPU in the cluster. */
#pragma once
#include "extender/service.h"

struct routing;
/* Starts a thread, which ends when the service's client is stopped. */
struct routing *routing_start(struct service *service);
/* Stops the client, if nobody has yet. Accepts NULL. */
void routing_stop(struct routing *routing);

/* Makes no API call, but takes the service's lock. */
bool routing_takes_plain_pods(struct routing *routing);
