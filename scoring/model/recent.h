/* scoring/model/recent.h: the latest requests for gpupack's own devices, which tell what leftovers are too small to
 * use. */
#pragma once
#include "scoring/model/request.h"

/* A zeroed struct is empty. */
struct recent_requests {
    size_t total;
    struct amount amounts[1024];
};

/* Each is 0 if there has been no such request. */
struct least_request {
    int32_t memory_mib;
    int32_t compute; /* among those that named no memory */
};

void recent_requests_add(struct recent_requests *recent, const struct request *request);
struct least_request recent_requests_least(const struct recent_requests *recent);
/* Whether there have been requests, and the room on a card of that size would suit none of them. */
bool least_request_exceeds(struct least_request least, struct amount room, int32_t card_mib);
