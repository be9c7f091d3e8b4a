#include "api/kube/quantity.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/json/tree.h"

enum {
    MAX_LENGTH = 100,
    EXBI_DIGITS = 19,   /* what multiplying by 2^60 can add */
    MAX_EXPONENT = 999, /* further out, every number of MAX_LENGTH digits is too large or below one unit */
};

/* digits * 10^exponent, least significant digit first. Long multiplication keeps 0.1Ei exact. */
struct decimal {
    uint8_t digits[MAX_LENGTH + EXBI_DIGITS];
    int count;
    int exponent;
};

static const struct {
    char text[3];
    int power_of_ten, power_of_1024;
} suffixes[] = {
    {"", 0, 0},   {"Ki", 0, 1}, {"Mi", 0, 2}, {"Gi", 0, 3}, {"Ti", 0, 4}, {"Pi", 0, 5}, {"Ei", 0, 6}, {"n", -9, 0},
    {"u", -6, 0}, {"m", -3, 0}, {"k", 3, 0},  {"M", 6, 0},  {"G", 9, 0},  {"T", 12, 0}, {"P", 15, 0}, {"E", 18, 0},
};

static const char *skip_digits(const char *text)
{
    while (isdigit((unsigned char)*text))
        text++;
    return text;
}

static const char *skip_sign(const char *text)
{
    return text + (*text == '+' || *text == '-');
}

/* Gives what follows the number. */
static const char *read_digits(const char *text, struct decimal *number)
{
    const char *point = skip_digits(text);
    const char *end = *point == '.' ? skip_digits(point + 1) : point;
    for (ptrdiff_t i = end - text - 1; i >= 0; i--)
        if (text[i] != '.')
            number->digits[number->count++] = text[i] - '0';
    number->exponent = end > point ? -(int)(end - point - 1) : 0;
    return end;
}

static void multiply_by_1024(struct decimal *number)
{
    int carry = 0;
    for (int i = 0; i < number->count || carry; i++) {
        carry += number->digits[i] * 1024;
        number->digits[i] = carry % 10;
        carry /= 10;
        number->count = MAX(number->count, i + 1);
    }
}

static bool apply_suffix(const char *suffix, struct decimal *number)
{
    for (size_t i = 0; i < ARRAY_LEN(suffixes); i++) {
        if (strcmp(suffix, suffixes[i].text) != 0)
            continue;
        number->exponent += suffixes[i].power_of_ten;
        for (int power = 0; power < suffixes[i].power_of_1024; power++)
            multiply_by_1024(number);
        return true;
    }
    if (*suffix != 'e' && *suffix != 'E')
        return false;
    const char *digits = skip_sign(suffix + 1);
    if (*digits == '\0' || *skip_digits(digits) != '\0')
        return false;
    long exponent = strtol(suffix + 1, NULL, 10);
    number->exponent += MAX(-MAX_EXPONENT, MIN(exponent, MAX_EXPONENT));
    return true;
}

/* False on overflow. */
static bool split_at_point(const struct decimal *number, int64_t *whole, bool *has_fraction)
{
    for (int i = number->count - 1; i >= MIN(0, -number->exponent); i--) {
        int digit = i >= 0 ? number->digits[i] : 0;
        if (i + number->exponent < 0)
            *has_fraction |= digit != 0;
        else if (__builtin_mul_overflow(*whole, 10, whole) || __builtin_add_overflow(*whole, digit, whole))
            return false;
    }
    return true;
}

static int read_text(const char *text, enum quantity_unit unit, int64_t *out, struct error *err)
{
    if (strlen(text) > MAX_LENGTH)
        return error_set(err, "a quantity has at most %d characters, and this has %zu", MAX_LENGTH, strlen(text));
    struct decimal number = {0};
    const char *suffix = read_digits(skip_sign(text), &number);
    if (number.count == 0 || !apply_suffix(suffix, &number))
        return error_set(err, "\"%s\" is not a quantity, such as 2, 500m or 8Gi", text);
    if (unit == QUANTITY_MILLI)
        number.exponent += 3;

    int64_t whole = 0;
    bool has_fraction = false;
    bool fits = split_at_point(&number, &whole, &has_fraction);
    if (*text == '-' && (!fits || whole || has_fraction))
        return error_set(err, "\"%s\" is negative", text);
    if (!fits || __builtin_add_overflow(whole, (int)has_fraction, &whole))
        return error_set(err, "\"%s\" is too large", text);
    if (has_fraction && unit == QUANTITY_WHOLE)
        return error_set(err, "\"%s\" is not a whole number", text);
    *out = whole;
    return 0;
}

int quantity_read(const json_t *value, enum quantity_unit unit, int64_t *out, struct error *err)
{
    const char *text = tree_scalar_text(value);
    if (!text)
        return error_set(err, "expected a quantity, such as 2, 500m or 8Gi");
    /* The JSON parser has already made such a number a double, which keeps only 15 digits faithfully. */
    if (json_is_real(value) && strtod(text, NULL) != json_real_value(value))
        return error_set(err, "%.17g has too many digits to be read exactly; put it in quotes", json_real_value(value));
    return read_text(text, unit, out, err);
}
