/* tests/fuzz/fuzz.h: what the libFuzzer targets share. Beyond the sanitizers' findings, a failed assert is one. */
#pragma once
#undef NDEBUG
#include <assert.h>
#include <stdlib.h>

#include "api/kube/memory_file.h"
#include "api/kube/objects.h"
#include "base/buffer.h"
#include "base/json/tree.h"
#include "base/log.h"

/* Each target defines this. */
static void fuzz(struct span input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    log_set_level("error");
    fuzz((struct span){(const char *)data, size});
    return 0;
}

/* A file that holds the input, up to any NUL. */
static inline void open_input(struct memory_file *file, struct span input)
{
    AUTO_BUFFER text = {0};
    struct error err;
    buffer_add(&text, input.start, input.length);
    int opened = memory_file_open(file, text.data, &err);
    assert(opened == 0);
}

static inline bool is_json(struct span text)
{
    struct scan scan = scan_of(text);
    struct error err;
    scan_value(&scan);
    return scan_finish(&scan, &err) == 0;
}
