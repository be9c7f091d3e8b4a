/* What the API server sends: a page of a list, and a watch stream cut into pieces. */
#include "api/kube/watch.c" /* NOLINT(bugprone-suspicious-include): the stream's reader is private to it */
#include "tests/fuzz/fuzz.h"

static void take_object(void *seen, struct span object)
{
    assert(is_json(object));
    buffer_add(seen, object.start, object.length);
}

/* Returns a digest of the objects that were passed on. */
static uint64_t read_stream(struct span input, size_t piece_bytes)
{
    AUTO_BUFFER seen = {0};
    struct kube_watcher watcher = {.context = &seen, .changed = take_object, .deleted = take_object};
    struct watch watch = {.watcher = &watcher};
    struct error err;
    for (size_t at = 0; at < input.length; at += piece_bytes)
        if (take_stream(&watch, (struct span){input.start + at, MIN(piece_bytes, input.length - at)}, &err) < 0)
            break;
    json_decref(watch.version);
    buffer_free(&watch.line);
    return key_of(seen.data ? seen.data : "");
}

static void fuzz(struct span input)
{
    assert(read_stream(input, input.length) == read_stream(input, 7));

    AUTO_BUFFER text = {0};
    buffer_add(&text, input.start, input.length);
    struct kube_page page = {0};
    struct error err;
    if (kube_page_read(&text, &page, &err) == 0)
        for (size_t i = 0; i < page.item_count; i++)
            assert(is_json(page.items[i]));
    kube_page_free(&page);
}
