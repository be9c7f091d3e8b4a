/* limiter/driver.h: the real functions behind the limiter's hooks, in the libcuda and NVML that the program loaded.
 * The limiter loads neither, and keeps neither from being unloaded. */
#pragma once
#include "limiter/cuda.h"
#include "limiter/system.h"

#define DECLARE_CALL(name, ...) EXPORT cu_result name(__VA_ARGS__);
ALL_CALLS(DECLARE_CALL)

#define NUMBER_CALL(name, ...) CALL_##name,
enum call {
    ALL_CALLS(NUMBER_CALL) CALL_COUNT,
    HOOK_COUNT = CALL_cuDriverGetVersion, /* the first of OTHER_CALLS */
    NO_HOOK = HOOK_COUNT,
};

extern void *driver_functions[CALL_COUNT];
#define REAL(name) ((typeof(name) *)LOAD(driver_functions[CALL_##name]))
/* For any function but the hook's own, since an older driver may lack it. */
#define TRY(name, ...) (REAL(name) ? REAL(name)(__VA_ARGS__) : (cu_result)CU_NOT_SUPPORTED)

/* Begins each hook. After it, some card has a limit and REAL(name) is not NULL. */
#define PASS_UNLESS_LIMITED(name, ...)                                                                                 \
    if (!driver_is_limited(CALL_##name)) {                                                                             \
        typeof(name) *unhooked = driver_unhooked(CALL_##name);                                                         \
        return unhooked ? unhooked(__VA_ARGS__) : #name[0] == 'n' ? ML_UNINITIALIZED : CU_NOT_INITIALIZED;             \
    }
bool driver_is_limited(enum call call);
/* What the program would have called without the limiter, or NULL. */
void *driver_unhooked(enum call call);

/* Says that libraries may have come or gone, so that the next hook looks again. */
void driver_doubt(void);
/* The real function as it is now, or NULL. */
void *driver_function(enum call call);
bool driver_holds(const void *address); /* true of a second copy too */

const char *hook_name(enum call hook);
void *hook_function(enum call hook);
enum call hook_named(const char *name);
/* Whether some hook has this name, but for a suffix such as _v2. */
bool hook_resembles(const char *name);

/* What a _ptsz function means by the stream, for passing to a function without that suffix. */
static inline struct cu_stream *per_thread(struct cu_stream *stream)
{
    return stream ? stream : pointer_to(CU_THREAD_STREAM);
}
