#include "limiter/driver.h"

#include "limiter/ledger.h"
#include "limiter/objects.h"
#include "limiter/settings.h"
#include "limiter/text.h"

#define NAME_OF(name, ...) #name,
#define FUNCTION_OF(name, ...) name,
static const char *const names[] = {ALL_CALLS(NAME_OF)};
static void *const hooks[] = {HOOKED_CALLS(FUNCTION_OF)};
_Static_assert(ARRAY_LEN(hooks) == HOOK_COUNT, "HOOK_COUNT names the first of OTHER_CALLS");

void *driver_functions[CALL_COUNT];

static struct library {
    const char *name;
    uint64_t found_at; /* the value of doubts when it was last found */
} cuda = {.name = "libcuda.so"}, nvml = {.name = "libnvidia-ml.so"};
static uint64_t doubts = 1;

static struct library *library_of(enum call call)
{
    return names[call][0] == 'n' ? &nvml : &cuda;
}

static bool is_library(const struct object *object, const void *library)
{
    return text_after(object_name(object), ((const struct library *)library)->name);
}

/* The toolkit's stub, which is meant for linking, has the driver's name and fails every call. */
static bool is_stub(const struct object *object)
{
    typeof(cuDriverGetVersion) *get_version = object_function(object, names[CALL_cuDriverGetVersion]);
    int version;
    return get_version && get_version(&version) != CU_OK;
}

/* Threads that run this at once store the same values, so it needs no lock. */
static void find(struct library *library)
{
    uint64_t now = LOAD(doubts);
    struct object object, later;
    bool found = object_find(0, is_library, library, &object);
    while (found && object_find(object.order + 1, is_library, library, &later) && is_stub(&object))
        object = later;
    for (enum call call = 0; call < CALL_COUNT; call++)
        if (library_of(call) == library)
            PUBLISH(driver_functions[call], found ? object_function(&object, names[call]) : NULL);
    if (found)
        STORE(library->found_at, now);
}

void driver_doubt(void)
{
    __atomic_add_fetch(&doubts, 1, __ATOMIC_SEQ_CST);
}

void *driver_function(enum call call)
{
    struct library *library = library_of(call);
    if (LOAD(library->found_at) != LOAD(doubts))
        find(library);
    return LOAD(driver_functions[call]);
}

bool driver_holds(const void *address)
{
    struct object object;
    return object_find(0, object_holds, address, &object) && (is_library(&object, &cuda) || is_library(&object, &nvml));
}

bool driver_is_limited(enum call call)
{
    if (!driver_function(call))
        return false;
    ledger_follow_forks();
    return settings_limit_any();
}

/* Some libraries export stand-ins that load the driver when first called. The limiter comes before those too. */
void *driver_unhooked(enum call call)
{
    struct object object;
    void *function = LOAD(driver_functions[call]);
    if (function || !object_find(0, object_holds, hooks, &object))
        return function;
    bool found = object_find(object.order, object_defines, names[call], &object);
    return found ? object_function(&object, names[call]) : NULL;
}

const char *hook_name(enum call hook)
{
    return names[hook];
}

void *hook_function(enum call hook)
{
    return hooks[hook];
}

enum call hook_named(const char *name)
{
    enum call hook = 0;
    while (hook < HOOK_COUNT && !text_equal(names[hook], name))
        hook++;
    return hook;
}

bool hook_resembles(const char *name)
{
    for (enum call hook = 0; hook < HOOK_COUNT; hook++) {
        const char *suffix = text_after(name, names[hook]);
        if (suffix && (!*suffix || *suffix == '_'))
            return true;
    }
    return false;
}
