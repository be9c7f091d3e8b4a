/* limiter/environment.h: the limiter's two variables, as they were when the program started. */
#pragma once
#include "limiter/system.h"

#define LIMITS_FILE "/etc/gpupack/limits"
#define CONTAINER_FILE "/etc/gpupack/container"
#define MEMORY_VARIABLE "GPUPACK_MEMORY_MIB"
#define GROUP_VARIABLE "GPUPACK_LIMIT_GROUP"

const char *environment_memory(void); /* empty if it is not set */
uint64_t environment_group(void);     /* a hash of the name, or 0 */
