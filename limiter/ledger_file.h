/* limiter/ledger_file.h: the file in which a group's processes see each other's charges. */
#pragma once
#include "limiter/system.h"

#define LEDGER_ENTRIES 1023

/* What one process is charged on one card. Its owner holds a write lock on the file's byte of the same number. */
struct ledger_entry {
    uint64_t card_key, bytes;
};

/* Valid when zeroed. A change to it needs a new PREFIX in ledger_file.c. */
struct ledger_file {
    uint64_t top; /* no entry from here on has been used */
    struct ledger_entry entries[LEDGER_ENTRIES];
};

/* Gives a descriptor for the caller to close, or a negative number. */
int ledger_file_open(bool create);
/* Tells one file from another. 0 means that it has been deleted. */
uint64_t ledger_file_identity(int fd);
/* Sets F_RDLCK, F_WRLCK or F_UNLCK on an entry, without waiting. The lock belongs to the open file. */
bool ledger_file_lock(int fd, unsigned entry, short type);
