/* limiter/places.h: which card an allocation lands on, and which context it ends with. */
#pragma once
#include "limiter/charges.h"

/* An owner is the handle of a context that the program created, or else the device's primary context, which green
 * contexts are part of. */
static inline uint64_t primary_of(int device)
{
    return device + 1;
}

/* The contexts on limited cards, by owner, under `books`. A record's own owner is its device. */
extern struct table contexts;

struct place {
    const struct card *card; /* NULL also when there is no context, which the driver will refuse */
    uint64_t owner;
    int device;
};

/* That of the calling thread's context. */
struct place place_current(void);
/* Gives -1 if the driver does not say. */
int place_device_of(struct cu_stream *stream);

/* How many threads the device can hold at once. A context has a stack for each. */
uint64_t place_threads(int device);
uint64_t place_context_cost(int device);
