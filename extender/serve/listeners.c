#include "extender/serve/listeners.h"

#include <stdlib.h>

#include "api/base/log.h"
#include "extender/commands.h"

struct listeners {
    struct http_server *verbs;
};

int listeners_check(const struct listener_settings *settings, struct error *err)
{
    struct http_address address;
    if (http_address_parse(settings->listen, &address, err) < 0)
        return error_wrap(err, "--listen %s", settings->listen);
    if (!address.loopback)
        return error_set(err, "--listen %s: whoever can call /bind can bind any pod, so use a loopback address",
                         settings->listen);
    return 0;
}

struct listeners *listeners_start(const struct listener_settings *settings, struct service *service, struct error *err)
{
    struct http_address address;
    struct http_server *verbs = http_address_parse(settings->listen, &address, err) < 0
                                    ? NULL
                                    : http_start(address, route_request, service, err);
    if (!verbs)
        return NULL;
    service->address = http_bound_address(verbs);
    log_info("listening", "address", service->address, "version", GPUPACK_VERSION);
    struct listeners *listeners = NEW(struct listeners);
    listeners->verbs = verbs;
    return listeners;
}

void listeners_stop(struct listeners *listeners)
{
    http_stop(listeners->verbs);
    free(listeners);
}
