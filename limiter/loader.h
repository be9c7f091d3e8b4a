/* limiter/loader.h: the functions of the dynamic loader that the limiter stands in for. */
#pragma once

/* What the program would have called, or NULL: before 2.34, glibc has these only once libdl is loaded. */
void *loader_real(const char *name);
/* The limiter's own dlsym or dlopen, or NULL for any other name. */
void *loader_hook(const char *name);

/* Each of those hooks asks one of these where to go, and jumps there with the program's arguments and return address.
 * The loader tells by that address what RTLD_NEXT, RTLD_DEFAULT and $ORIGIN mean, so a call would change the answer. */
void *route_dlsym(void *handle, const char *name, const void *caller);
void *route_dlopen(const char *path, int flags);
