/* The JSON scanner against jansson, and quantities. */
#include "api/kube/quantity.h"
#include "tests/fuzz/fuzz.h"

/* In batches of three, to cross the boundary between calls. */
static void check_strings(struct span input, const json_t *tree)
{
    struct scan scan = scan_of(input);
    struct keyed_string batch[3];
    size_t total = 0, count = scan_enter(&scan, '[') ? ARRAY_LEN(batch) : 0;
    while (count == ARRAY_LEN(batch)) {
        count = scan_keyed_strings(&scan, batch, ARRAY_LEN(batch));
        for (size_t i = 0; i < count; i++, total++) {
            const json_t *expected = json_array_get(tree, total);
            if (json_is_string(expected))
                assert(batch[i].key == key_of_bytes(json_string_value(expected), json_string_length(expected)));
        }
    }
    bool all_strings = json_is_array(tree) || json_is_null(tree);
    for (size_t i = 0; i < json_array_size(tree); i++)
        all_strings &= json_is_string(json_array_get(tree, i));
    struct error err;
    assert((scan_finish(&scan, &err) == 0) == all_strings);
    assert(!all_strings || total == json_array_size(tree));
}

/* object_parse() may only turn members of metadata and status into null. */
static void check_object(struct span input, json_t *tree)
{
    struct error err;
    json_auto_t *lean = object_parse(input, &err);
    if (!tree)
        return;
    static const char *const parts[] = {"metadata", "status"};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        const char *key;
        json_t *value;
        json_object_foreach (json_object_get(lean, parts[i]), key, value) {
            if (json_is_null(value))
                json_object_set(json_object_get(tree, parts[i]), key, value);
        }
    }
    assert(json_equal(lean, tree));
}

static void check_quantity(const json_t *value)
{
    struct error err;
    int64_t whole = -1, rounded = -1, milli = -1;
    bool readable = quantity_read(value, QUANTITY_ROUNDED_UP, &rounded, &err) == 0;
    assert(readable == (rounded >= 0));
    if (quantity_read(value, QUANTITY_WHOLE, &whole, &err) == 0)
        assert(whole == rounded);
    if (quantity_read(value, QUANTITY_MILLI, &milli, &err) == 0)
        assert(milli / 1000 + (milli % 1000 > 0) == rounded);
}

static void fuzz(struct span input)
{
    json_error_t why;
    json_auto_t *tree = json_loadb(input.start, input.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    bool scanned = is_json(input);
    if (memchr(input.start, '\0', input.length)) {
        assert(!scanned); /* jansson overlooks a NUL that follows a number or word */
        return;
    }
    enum json_error_code code = tree ? json_error_unknown : json_error_code(&why);
    /* Good JSON that jansson cannot hold. */
    if (code == json_error_numeric_overflow || code == json_error_null_byte_in_key)
        return;
    assert(tree || !scanned);
    if (tree && !scanned) {
        struct scan scan = scan_of(input);
        scan_value(&scan);
        assert(scan.fault && after_prefix(scan.fault, "nesting") && scan.at - scan.start >= SCAN_MAX_DEPTH);
    }
    check_strings(input, tree);
    if (tree)
        check_quantity(tree);
    check_object(input, tree);
}
