/* limiter/charges.h: the steps that every way of allocating shares. A hook takes a charge before it calls the driver,
 * and gives one back only after, so that the ledger never shows less than the card holds. Do not hold `books`. */
#pragma once
#include "limiter/driver.h"
#include "limiter/ledger.h"
#include "limiter/table.h"

/* The driver takes memory from the card in pages of this size. */
#define DEVICE_PAGE (2 * MIB)

/* Charges the bytes if they fit as things are. */
bool charge_try(const struct card *card, uint64_t bytes);
/* If they do not, first has this process's reservoirs give up what is idle, as the driver does on a full card. */
bool charge_take(const struct card *card, uint64_t bytes);
/* If that is not enough, also waits for the stream, since what it has yet to free cannot be given up. */
bool charge_take_after(const struct card *card, uint64_t bytes, struct cu_stream *stream);
void charge_give(const struct card *card, uint64_t bytes);
bool charge_is_past_limit(const struct card *card);

/* These are for tables under `books` whose records each stand for a charge of their bytes. Those with a result give it
 * back, so that a hook can end with them. */

/* Stores the record if the driver made the thing, and otherwise gives its charge back. */
cu_result charge_keep(struct table *table, const struct record *record, cu_result result);
/* Before the driver frees a thing, since another thread may get the same handle at once. Zeroed if it is unknown. */
struct record charge_detach(struct table *table, uint64_t key);
/* After it: gives the charge back, or stores the record again if the driver refused. */
cu_result charge_end(struct table *table, const struct record *record, cu_result result);
void charge_end_owned(struct table *table, uint64_t owner);
