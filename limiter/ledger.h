/* limiter/ledger.h: what the group's processes are charged on each card. No process ever waits for another, so one that
 * is stopped or killed holds up nobody. */
#pragma once
#include "limiter/cards.h"

/* Guards the ledger and most tables. Never hold it across a call to the driver. */
extern struct lock books;

/* Arranges for a fork's child to start with no charges. Call it before taking any lock. */
void ledger_follow_forks(void);

/* Hold `books` for these. The first two accept a NULL card. */

/* Charges the bytes only if they fit. */
bool ledger_take(const struct card *card, uint64_t bytes);
/* Turns a charge of `from` bytes into one of `to`, whether or not that fits. */
void ledger_change(const struct card *card, uint64_t from, uint64_t to);
/* The charges of every process that is alive. It makes system calls. */
uint64_t ledger_used(const struct card *card);
