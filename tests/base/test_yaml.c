#include "tests/support/unit.h"

#include "base/json/tree.h"
#include "base/json/yaml.h"

#define BYTES(literal)                                                                                                 \
    {                                                                                                                  \
        literal, sizeof(literal) - 1                                                                                   \
    }

static const struct row {
    const char *name;
    struct span yaml;
    const char *expect;
} accepted[] = {
    {"nothing", {0}, "[]"},
    {"empty documents are left out", BYTES("---\n---\na: 1\n---\n# note\n---\n- b\n"), "[{\"a\":1},[\"b\"]]"},
    {"JSON", BYTES("{\n\t\"a\":[1,true,null,\"x\\u0000\"]}"), "[{\"a\":[1,true,null,\"x\\u0000\"]}]"},
    {"plain scalars are typed", BYTES("[-5, True, false, ~, null]"), "[[-5,true,false,null,null]]"},
    {"quotes and tags make text", BYTES("['1', \"true\", !!str 2, '']"), "[[\"1\",\"true\",\"2\",\"\"]]"},
    {"other numbers keep their spelling", BYTES("[007, 1.10, 1e3, 8Gi, 9223372036854775808]"),
     "[[\"007\",\"1.10\",\"1e3\",\"8Gi\",\"9223372036854775808\"]]"},
    {"keys keep their spelling", BYTES("{1: a, True: b, '<<': c}"), "[{\"1\":\"a\",\"True\":\"b\",\"<<\":\"c\"}]"},
    {"alias", BYTES("[&a {b: &c 1}, *a, *c]"), "[[{\"b\":1},{\"b\":1},1]]"},
    {"own keys beat merged ones", BYTES("{a: 1, <<: {a: 2, b: 2, c: 2}, b: 1}"), "[{\"a\":1,\"b\":1,\"c\":2}]"},
    {"earlier merges beat later ones", BYTES("[&x {a: 1}, {<<: [*x, {a: 2, b: 2}]}]"),
     "[[{\"a\":1},{\"a\":1,\"b\":2}]]"},
    {"byte order mark and CRLF", BYTES("\xef\xbb\xbfk: 1\r\nb: 2\r\n"), "[{\"k\":1,\"b\":2}]"},
    {"UTF-16", BYTES("\xff\xfek\0:\0 \0v\0"), "[{\"k\":\"v\"}]"},
};

static const struct row refused[] = {
    {"duplicate key", BYTES("a: 1\nb:\n  c:\n  c: 2\n"), "duplicate key \"c\" at line 4, column 3"},
    {"second merge", BYTES("<<: {}\n<<: {}\n"), "duplicate key \"<<\" at line 2"},
    {"merge of a scalar", BYTES("a:\n  <<: [1]\n"), "not a mapping at line 2"},
    {"syntax", BYTES("a: 1\n b: 2\n"), "at line 2, column 3"},
    {"bad UTF-8", BYTES("a: 1\nb: \xff\n"), "at line 2, column 4"},
    {"value that holds itself", BYTES("&a [*a]"), "unknown anchor \"a\""},
    {"anchor of another document", BYTES("&a 1\n---\n*a\n"), "unknown anchor \"a\" at line 3"},
    {"key that is a list", BYTES("? [a]\n: 1\n"), "a key that is not text at line 1"},
};

static void test_accepted(void **state)
{
    const struct row *row = *state;
    struct error err = {0};
    json_auto_t *documents = yaml_parse(row->yaml, &err);
    assert_string_equal(err.text, "");
    AUTO_BUFFER json = {0};
    tree_write(documents, &json);
    assert_string_equal(json.data, row->expect);
}

static void assert_refused(struct span yaml, const char *cause)
{
    struct error err;
    assert_null(yaml_parse(yaml, &err));
    assert_contains(err.text, cause);
}

static void test_refused(void **state)
{
    const struct row *row = *state;
    assert_refused(row->yaml, row->expect);
}

TEST(nesting_stops_at_the_limit)
{
    char text[2 * (SCAN_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    struct error err;
    json_auto_t *deepest_allowed = yaml_parse((struct span){text + 1, sizeof text - 2}, &err);
    assert_non_null(deepest_allowed);
    assert_refused((struct span){text, sizeof text}, "nesting deeper than 200");
}

/* Each level is a list of `width` aliases to the one before. */
static void assert_levels_refused(int levels, int width, const char *cause)
{
    AUTO_BUFFER text = {0};
    buffer_add_text(&text, "- &a0 x\n");
    for (int level = 1; level <= levels; level++) {
        buffer_printf(&text, "- &a%d [", level);
        for (int i = 0; i < width; i++)
            buffer_printf(&text, "*a%d, ", level - 1);
        buffer_add_text(&text, "]\n");
    }
    assert_refused((struct span){text.data, text.length}, cause);
}

TEST(aliases_count_towards_nesting)
{
    assert_levels_refused(SCAN_MAX_DEPTH, 1, "nesting deeper than 200 at line 201");
}

TEST(alias_bomb_is_refused)
{
    assert_levels_refused(9, 10, "aliases expand the input");
}

int main(void)
{
    const struct CMUnitTest limits[] = {
        cmocka_unit_test(nesting_stops_at_the_limit),
        cmocka_unit_test(aliases_count_towards_nesting),
        cmocka_unit_test(alias_bomb_is_refused),
    };
    return RUN_ROWS(accepted, test_accepted) + RUN_ROWS(refused, test_refused) +
           cmocka_run_group_tests(limits, NULL, NULL);
}
