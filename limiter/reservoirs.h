/* limiter/reservoirs.h: memory that the driver keeps for reuse: each pool's, and each device's for graphs. The driver
 * decides when one grows or shrinks, so it is charged what the driver says that it holds. Do not hold `books`. */
#pragma once
#include "limiter/table.h"

/* The most that a reservoir is taken to grow by, beyond what was asked of it. */
#define RESERVOIR_STEP (32 * MIB)

/* A pool's key is its handle. */
static inline uint64_t reservoir_of_graphs(int device)
{
    return device + 1;
}

/* Notes the reservoir's card unless it has one, and gives the one that it has. */
const struct card *reservoir_add(uint64_t key, const struct card *card);
/* Forgets it, and gives its record, whose bytes are still charged. */
struct record reservoir_remove(uint64_t key);

/* Charges what it holds now, in place of its last charge and of the bytes that were taken ahead. Gives that figure. */
uint64_t reservoir_settle(uint64_t key, const struct card *card, uint64_t ahead);
/* Makes the call only if the pool has that many bytes idle, and settles it. Gives whether it did, and *grew. */
bool reservoir_reuse(uint64_t key, uint64_t bytes, void (*call)(void *), void *argument, bool *grew);

void reservoirs_settle(void);
/* Has the card's reservoirs give up what they can. Gives whether they held anything, and *rest what they still do. */
bool reservoirs_trim(const struct card *card, uint64_t *rest);

/* Keeps the limiter's own calls, to the end of the block, from spoiling a graph that another stream is capturing. */
unsigned capture_relax(void);
void capture_restore(unsigned *mode);
#define RELAX_CAPTURE() __attribute__((cleanup(capture_restore), unused)) unsigned capture_mode = capture_relax()
