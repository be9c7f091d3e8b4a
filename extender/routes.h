/* extender/routes.h: the handlers of the two listeners. Each is given a gate. */
#pragma once
#include "extender/service.h"
#include "extender/status/review.h"

struct gate {
    struct service *service;
    bool mutual_tls;           /* on the verbs' listener */
    struct reviewer *reviewer; /* NULL if there is no API server to ask */
    pthread_mutex_t reporting; /* the status listener builds one large reply at a time */
};

http_handler route_verbs, route_status;
