/* limiter/lookup.c: gives the limiter's hooks to programs that look the driver's functions up while they run. The real
 * look-up always decides first, and its answer is swapped by address, so no version or stream variant is guessed. */
#include "limiter/driver.h"
#include "limiter/loader.h"
#include "limiter/objects.h"
#include "limiter/rebind.h"
#include "limiter/text.h"

#include <dlfcn.h>

static void *real_dlsym(void *handle, const char *name)
{
    return ((typeof(dlsym) *)loader_real("dlsym"))(handle, name);
}

static void *find_nothing(void)
{
    return NULL;
}

static void warn_unknown(const char *name)
{
    WARN_ONCE("the memory limit does not cover this driver's form of ", name);
}

/* Foreign function interfaces take dlsym itself from the C library's handle. */
static void *find_loader_function(void *handle, const char *name)
{
    void *found = real_dlsym(handle, name);
    return found && found == loader_real(name) ? loader_hook(name) : found;
}

/* For a handle that means the same whoever calls. */
static void *find_driver_function(void *handle, const char *name)
{
    enum call hook = hook_named(name);
    void *found = real_dlsym(handle, name);
    /* A hook with nothing behind it must not pass for a driver. The second look-up leaves the error for dlerror(). */
    if (hook != NO_HOOK && found == hook_function(hook))
        return real_dlsym(RTLD_NEXT, name) ? found : NULL;
    driver_doubt();
    if (!found || !driver_holds(found) || !driver_is_limited(hook == NO_HOOK ? CALL_cuMemAlloc_v2 : hook))
        return found;
    if (hook != NO_HOOK && found == driver_function(hook))
        return hook_function(hook);
    warn_unknown(name);
    return found;
}

/* For a library whose own search could reach the driver without passing the limiter. */
static void *find_hook(void *handle, const char *name)
{
    void *first = real_dlsym(RTLD_DEFAULT, name);
    return handle == RTLD_NEXT ? hook_function(hook_named(name)) : first;
}

static bool is_nvidias(const char *name)
{
    return text_after(name, "nvml") || (text_after(name, "cu") && name[2] >= 'A' && name[2] <= 'Z');
}

/* For a hook's name, with RTLD_DEFAULT or RTLD_NEXT. */
static void *route_relative(void *handle, enum call hook, const void *caller)
{
    struct object definer, from, limiter;
    if (!object_find(0, object_defines, hook_name(hook), &definer))
        return find_driver_function;
    if (!object_find(0, object_holds, caller, &from) || !object_find(0, object_holds, route_relative, &limiter) ||
        from.order < limiter.order)
        return handle == RTLD_DEFAULT ? (void *)find_driver_function : loader_real("dlsym");
    driver_doubt();
    return driver_is_limited(hook) ? (void *)find_hook : loader_real("dlsym");
}

void *route_dlsym(void *handle, const char *name, const void *caller)
{
    void *real = loader_real("dlsym");
    bool relative = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    if (!real || !name)
        return real ? real : (void *)find_nothing;
    if (!relative)
        rebind_if_expected(handle);
    if (!relative && loader_hook(name))
        return find_loader_function;
    if (!is_nvidias(name))
        return real;
    rebind_variables(caller);
    if (!relative)
        return hook_resembles(name) ? (void *)find_driver_function : real;
    return hook_named(name) == NO_HOOK ? real : route_relative(handle, hook_named(name), caller);
}

static void *open_deep(const char *path, int flags)
{
    void *handle = ((typeof(dlopen) *)loader_real("dlopen"))(path, flags);
    if (handle)
        rebind_deep(handle);
    return handle;
}

/* Whether the loader would search for it, or expand $ORIGIN in it. */
static bool depends_on_caller(const char *path)
{
    for (const char *letter = path; *letter; letter++)
        if (*letter == '$')
            return true;
    return text_file_name(path) == path;
}

void *route_dlopen(const char *path, int flags)
{
    void *real = loader_real("dlopen");
    if (!real)
        return find_nothing;
    driver_doubt();
    if (!path || !(flags & RTLD_DEEPBIND))
        return real;
    if (!depends_on_caller(path))
        return open_deep;
    rebind_expect(path);
    return real;
}

static cu_result swap(cu_result result, const char *name, void **function)
{
    if (result != CU_OK || !name || !function || !*function)
        return result;
    for (enum call hook = 0; hook < HOOK_COUNT; hook++) {
        if (*function == LOAD(driver_functions[hook])) {
            *function = hook_function(hook);
            return result;
        }
    }
    if (hook_resembles(name))
        warn_unknown(name);
    return result;
}

cu_result cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    PASS_UNLESS_LIMITED(cuGetProcAddress, name, function, version, flags);
    return swap(REAL(cuGetProcAddress)(name, function, version, flags), name, function);
}

cu_result cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, unsigned *status)
{
    PASS_UNLESS_LIMITED(cuGetProcAddress_v2, name, function, version, flags, status);
    return swap(REAL(cuGetProcAddress_v2)(name, function, version, flags, status), name, function);
}
