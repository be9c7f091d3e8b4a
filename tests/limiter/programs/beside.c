/* A library that is opened RTLD_LOCAL, so what its look-ups give depends on their coming from here. */
#include <dlfcn.h>
#include <stdbool.h>
#include <unistd.h>

int only_here;

pid_t getppid(void)
{
    return 0;
}

int look_around(void)
{
    bool sees_itself = dlsym(RTLD_DEFAULT, "only_here"), sees_past_itself = dlsym(RTLD_NEXT, "getppid");
    return sees_itself + 2 * sees_past_itself + 4 * (dlsym(RTLD_NEXT, "only_here") != NULL);
}
