/* scoring/model/recent.h: the latest requests for gpupack's own devices, which tell what leftovers are too small to
 * use. */
#pragma once
#include "scoring/model/request.h"

/* A zeroed struct is empty. */
struct recent_asks {
    size_t total;
    struct load loads[1024];
};

/* Each is 0 if there has been no such request. */
struct least_ask {
    int32_t memory_mib;
    int32_t compute; /* among those that named no memory */
};

void recent_asks_add(struct recent_asks *recent, const struct request *request);
struct least_ask recent_asks_least(const struct recent_asks *recent);
/* Whether there have been requests, and the room on a card of that size would suit none of them. */
bool least_ask_exceeds(struct least_ask least, struct load room, int32_t card_mib);
