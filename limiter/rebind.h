/* limiter/rebind.h: corrects what the loader bound a library's references to, in the two cases that preloading gets
 * wrong. It writes only to the slots that the loader itself fills. */
#pragma once

/* A library that was opened with RTLD_DEEPBIND prefers its own dependencies to the limiter. This points it, and what it
 * brought with it, at the hooks. */
void rebind_deep(void *handle);
/* For one that the limiter may not open itself: it is rebound when the program first looks a name up in it. */
void rebind_expect(const char *path);
void rebind_if_expected(void *handle);

/* Some libraries keep the driver's functions in exported variables of the same names. The loader binds those to the
 * hooks, where the first store would crash. This gives the library that holds the address its variables back. */
void rebind_variables(const void *address);
