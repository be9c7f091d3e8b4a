/* limiter/owned.h: what one kind of allocation tells another. Do not hold `books`. */
#pragma once
#include "limiter/table.h"

/* A context has ended, and all that it owned with it. */
void blocks_end_owned(uint64_t owner);
void arrays_end_owned(uint64_t owner);
void code_end_owned(uint64_t owner);
void tiles_end_owned(uint64_t owner);

/* An array has ended, and no longer keeps virtual memory alive. */
void tiles_end_of_array(const void *array);

/* The calls that free a block also free what came from a pool. These go before and after the driver's. */
struct record pooled_detach(uint64_t address);
void pooled_end(const struct record *pooled, bool freed);
