#include "extender/serve/leader.h"

struct leadership *leadership_create(const struct leader_settings *settings, struct error *err)
{
    (void)settings, (void)err;
    return NULL;
}

void leadership_destroy(struct leadership *leadership)
{
    (void)leadership;
}

uint64_t leader_term(const struct service *service)
{
    return service_ready(service);
}

bool leader_settled(const struct service *service)
{
    return service_ready(service);
}

bool leader_await(struct service *service)
{
    return service_ready(service);
}

void *lead(void *service)
{
    (void)service;
    return NULL;
}
