/* limiter/settings.h: each card's limit, and which processes share it. Read when CUDA or NVML is first used. */
#pragma once
#include "limiter/system.h"

#define MOST_CARDS 64

/* Call this one first. */
bool settings_limit_any(void);
/* In bytes, or 0 for none. */
uint64_t settings_limit(uint64_t card_key);
/* Equal in the processes that share the limits. */
uint64_t settings_group(void);

/* The key of a UUID as NVML prints it, which ends at a space or with the text. "GPU-" or "MIG-" makes no difference,
 * since CUDA gives only the digits. */
uint64_t key_of_uuid(const char *uuid);
