#include <stdlib.h>

#include "base/buffer.h"
#include "base/json/scan.h"
#include "tests/support/unit.h"

TEST(the_scanner_accepts_what_jansson_accepts)
{
    static const char *const pieces[] = {
        "{",  "}",    "[",       "]",   ",",       ":",        "\"a\"", "\"a\":",
        "\"", "\\",   "\\u00e9", "\\n", "\\ud800", "\xc3\xa9", "\xc3",  "\t",
        " ",  "null", "true",    "1",   "-",       "0",        ".",     "\"a name longer than one vector\""};
    unsigned short seed[3] = {7, 7, 7};
    int accepted = 0;
    for (int round = 0; round < 300000; round++) {
        AUTO_BUFFER text = {0};
        for (long left = 1 + nrand48(seed) % 6; left > 0; left--)
            buffer_add_text(&text, pieces[nrand48(seed) % ARRAY_LEN(pieces)]);
        json_auto_t *tree = json_loadb(text.data, text.length, JSON_DECODE_ANY, NULL);
        struct scan scan = scan_of((struct span){text.data, text.length});
        struct span value = scan_value(&scan);
        struct error err;
        if ((scan_finish(&scan, &err) == 0) != (tree != NULL))
            fail_msg("they differ on %s", text.data);
        if (json_is_string(tree))
            assert_true(span_is(value, json_string_value(tree)));
        accepted += tree != NULL;
    }
    assert_true(accepted > 10000);
}

TEST(quoting_gives_json_for_any_bytes)
{
    AUTO_BUFFER out = {0};
    buffer_add_quoted(&out, "a\"\\\n\x7f\xc3\xa9\xe2\x82");
    assert_string_equal(out.data, "\"a\\\"\\\\\\u000a\\u007f\xc3\xa9\\ufffd\\ufffd\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scanner_accepts_what_jansson_accepts),
        cmocka_unit_test(quoting_gives_json_for_any_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
