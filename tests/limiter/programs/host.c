/* Usage: host LIBRARY local|global|deep WAY...
 * Opens the library, or itself if that is "", and prints the card's size in MiB as the library finds it in each way. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifndef RTLD_DEEPBIND /* musl has none */
#define RTLD_DEEPBIND 0
#endif

int main(int count, char **words)
{
    int mode = strcmp(words[2], "deep") == 0 ? RTLD_DEEPBIND : strcmp(words[2], "global") == 0 ? RTLD_GLOBAL : 0;
    void *library = dlopen(*words[1] ? words[1] : NULL, RTLD_LAZY | mode);
    size_t (*card_size)(const char *) = library ? dlsym(library, "card_size") : NULL;
    const char *error = dlerror();
    if (error || !card_size) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }
    for (int i = 3; i < count; i++)
        printf("%zu\n", card_size(words[i]) >> 20);
    return 0;
}
