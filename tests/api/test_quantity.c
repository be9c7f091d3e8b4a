#include "api/kube/quantity.h"
#include "tests/support/unit.h"

#define FIFTY_ZEROS "00000000000000000000000000000000000000000000000000"

static const struct reading {
    const char *name, *json;
    enum quantity_unit unit;
    int64_t value;
} readings[] = {
    {"binary suffix", "\"16Gi\"", QUANTITY_ROUNDED_UP, 17179869184},
    {"decimal suffix", "\"5k\"", QUANTITY_WHOLE, 5000},
    {"exponent", "\"1e3\"", QUANTITY_WHOLE, 1000},
    {"E with digits is an exponent", "\"1E+3\"", QUANTITY_WHOLE, 1000},
    {"E alone is exa", "\"1E\"", QUANTITY_WHOLE, 1000000000000000000},
    {"negative exponent", "\"1200e-2\"", QUANTITY_WHOLE, 12},
    {"fraction of a binary unit", "\"1.5Gi\"", QUANTITY_WHOLE, 1610612736},
    {"fraction that a double would round", "\"0.1Ei\"", QUANTITY_ROUNDED_UP, 115292150460684698},
    {"thousandths that make a whole", "\"2000m\"", QUANTITY_WHOLE, 2},
    {"plus sign and leading zeros", "\"+007\"", QUANTITY_WHOLE, 7},
    {"trailing point", "\"1.\"", QUANTITY_WHOLE, 1},
    {"leading point", "\".5\"", QUANTITY_MILLI, 500},
    {"micro", "\"1500u\"", QUANTITY_MILLI, 2},
    {"nano rounds up", "\"1n\"", QUANTITY_MILLI, 1},
    {"tiny is never zero", "\"1e-99999999999999999999\"", QUANTITY_ROUNDED_UP, 1},
    {"a far digit still rounds up", "\"1." FIFTY_ZEROS "1\"", QUANTITY_ROUNDED_UP, 2},
    {"zero with any exponent", "\"0e99999999999999999999\"", QUANTITY_WHOLE, 0},
    {"minus zero", "\"-0\"", QUANTITY_WHOLE, 0},
    {"the largest value", "\"9223372036854775807\"", QUANTITY_WHOLE, INT64_MAX},
    {"JSON integer", "9007199254740993", QUANTITY_WHOLE, 9007199254740993},
    {"JSON fraction", "0.1", QUANTITY_MILLI, 100},
};

static const struct refusal_case {
    const char *name, *json;
    enum quantity_unit unit;
    const char *message;
} refusals[] = {
    {"decimal overflow", "\"100E\"", QUANTITY_ROUNDED_UP, "\"100E\" is too large"},
    {"binary overflow", "\"8Ei\"", QUANTITY_ROUNDED_UP, "too large"},
    {"exponent overflow", "\"1e99999999999999999999\"", QUANTITY_WHOLE, "too large"},
    {"overflow by rounding", "\"9223372036854775807.1\"", QUANTITY_ROUNDED_UP, "too large"},
    {"overflow in thousandths", "\"10P\"", QUANTITY_MILLI, "too large"},
    {"negative", "\"-1n\"", QUANTITY_MILLI, "\"-1n\" is negative"},
    {"fractional count", "\"500m\"", QUANTITY_WHOLE, "\"500m\" is not a whole number"},
    {"capital K", "\"1K\"", QUANTITY_WHOLE, "\"1K\" is not a quantity"},
    {"GB", "\"8GB\"", QUANTITY_WHOLE, "not a quantity"},
    {"empty", "\"\"", QUANTITY_WHOLE, "not a quantity"},
    {"no digits", "\".Gi\"", QUANTITY_WHOLE, "not a quantity"},
    {"two points", "\"1.2.3\"", QUANTITY_WHOLE, "not a quantity"},
    {"exponent without digits", "\"1e+\"", QUANTITY_WHOLE, "not a quantity"},
    {"exponent and suffix", "\"1e3Mi\"", QUANTITY_WHOLE, "not a quantity"},
    {"inner space", "\"1 Gi\"", QUANTITY_WHOLE, "not a quantity"},
    {"boolean", "true", QUANTITY_WHOLE, "not a quantity"},
    {"array", "[1]", QUANTITY_WHOLE, "expected a quantity"},
    {"JSON number that lost digits", "1.0000000000000002", QUANTITY_WHOLE, "put it in quotes"},
    {"overlong", "\"" FIFTY_ZEROS FIFTY_ZEROS "1\"", QUANTITY_WHOLE, "at most 100 characters"},
};

static void reads_exactly(void **state)
{
    const struct reading *row = *state;
    json_auto_t *value = must(json_loads(row->json, JSON_DECODE_ANY, NULL));
    struct error err;
    int64_t result = -1;
    assert_int_equal(quantity_read(value, row->unit, &result, &err), 0);
    assert_int_equal(result, row->value);
}

static void refuses_and_changes_nothing(void **state)
{
    const struct refusal_case *row = *state;
    json_auto_t *value = must(json_loads(row->json, JSON_DECODE_ANY, NULL));
    struct error err;
    int64_t result = 42;
    assert_int_equal(quantity_read(value, row->unit, &result, &err), -1);
    assert_contains(err.text, row->message);
    assert_int_equal(result, 42);
}

int main(void)
{
    return RUN_ROWS(readings, reads_exactly) + RUN_ROWS(refusals, refuses_and_changes_nothing);
}
