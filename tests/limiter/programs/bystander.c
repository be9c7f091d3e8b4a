/* Uses no CUDA, and prints what a careless preloaded library would change. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

extern int cuInit(unsigned) __attribute__((weak));

static void look_up(const char *where, void *handle, const char *name)
{
    errno = EDOM;
    void *found = dlsym(handle, name);
    int kept = errno == EDOM;
    printf("%s %s: found %d, errno kept %d, error %d\n", where, name, found != NULL, kept, dlerror() != NULL);
}

int main(void)
{
    printf("at the start: errno %d, weak cuInit %d\n", errno, cuInit != NULL);
    printf("error %d\n", dlerror() != NULL);
    const char *const names[] = {"puts", "nothing", "dlsym", "cuInit", "cuMemAlloc_v2", "nvmlDeviceGetMemoryInfo"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        look_up("default", RTLD_DEFAULT, names[i]);
        look_up("next", RTLD_NEXT, names[i]);
        look_up("self", dlopen(NULL, RTLD_NOW), names[i]);
    }
    /* Only this program's own search path has it. */
    void *beside = dlopen("libbeside.so", RTLD_NOW | RTLD_LOCAL);
    if (!beside)
        return 1;
    printf("beside %d\n", ((int (*)(void))dlsym(beside, "look_around"))());
    printf("umask %o, first descriptor %d, handlers", umask(0), dup(1));
    for (int number = 1; number < 32; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        printf(" %d", action.sa_handler != SIG_DFL);
    }
    return 0;
}
