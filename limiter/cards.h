/* limiter/cards.h: the cards that have a limit. They go by UUID, since each process may number them differently.
 * Everywhere in the limiter, a NULL card is memory with no limit. */
#pragma once
#include "limiter/cuda.h"
#include "limiter/settings.h"

/* Never changes, and never goes away. */
struct card {
    uint64_t key, limit;
    unsigned index; /* below MOST_CARDS, and only for this process */
};

const struct card *card_of_uuid(const char *uuid);
const struct card *card_of_device(int device);
const struct card *card_at(const struct cu_location *location);
