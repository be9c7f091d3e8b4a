#include "base/json/scan.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define ANY_VALUE (JSON_DECODE_ANY | JSON_ALLOW_NUL)

static bool fail(struct scan *scan, const char *expected)
{
    if (!scan->fault) {
        scan->fault = expected;
        scan->end = scan->at;
    }
    return false;
}

/* The next character that is not white space, or NUL at the end. */
static inline char peek(struct scan *scan)
{
    for (; scan->at < scan->end; scan->at++) {
        char next = *scan->at;
        if (next > ' ' || (next != ' ' && next != '\n' && next != '\r' && next != '\t'))
            return next;
    }
    return '\0';
}

static inline bool take(struct scan *scan, char wanted)
{
    if (peek(scan) != wanted)
        return false;
    scan->at++;
    return true;
}

static bool take_word(struct scan *scan, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(scan->end - scan->at) < length || memcmp(scan->at, word, length) != 0)
        return false;
    scan->at += length;
    return true;
}

static bool take_digits(struct scan *scan)
{
    const char *first = scan->at;
    while (scan->at < scan->end && *scan->at >= '0' && *scan->at <= '9')
        scan->at++;
    return scan->at > first;
}

static bool take_number(struct scan *scan)
{
    take_word(scan, "-");
    if (!take_word(scan, "0") && !take_digits(scan))
        return false;
    if (take_word(scan, ".") && !take_digits(scan))
        return false;
    if (!take_word(scan, "e") && !take_word(scan, "E"))
        return true;
    if (!take_word(scan, "+"))
        take_word(scan, "-");
    return take_digits(scan);
}

/* The first quote, backslash, control character or byte above 127. */
static inline const char *find_special(const char *at, const char *end)
{
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i marks = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')) |
                        _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '));
        int found = _mm_movemask_epi8(marks);
        if (found)
            return at + __builtin_ctz(found);
    }
#endif
    while (at < end && *at != '"' && *at != '\\' && (signed char)*at >= ' ')
        at++;
    return at;
}

/* The closing quote of a string that is not plain ASCII, or NULL. jansson judges \u escapes and UTF-8. */
static const char *find_closing_quote(const char *opening, const char *at, const char *end)
{
    bool simple = true;
    while (at < end && *at != '"') {
        bool escape = *at == '\\' && at + 1 < end;
        simple &= escape && at[1] && strchr("\"\\/bfnrt", at[1]);
        at = find_special(at + 1 + escape, end);
    }
    if (at == end)
        return NULL;
    json_auto_t *valid = simple ? json_true() : json_loadb(opening, at + 1 - opening, ANY_VALUE, NULL);
    return valid ? at : NULL;
}

struct span scan_string(struct scan *scan)
{
    if (peek(scan) != '"') {
        fail(scan, "a string");
        return (struct span){scan->at, 0};
    }
    const char *opening = scan->at, *closing = find_special(opening + 1, scan->end);
    if (closing == scan->end || *closing != '"')
        closing = find_closing_quote(opening, closing, scan->end);
    if (closing)
        scan->at = closing + 1;
    else
        fail(scan, "a well-formed string");
    return (struct span){opening, scan->at - opening};
}

struct scan scan_of(struct span text)
{
    const char *start = text.start ? text.start : "";
    return (struct scan){.start = start, .at = start, .end = start + text.length};
}

bool scan_enter(struct scan *scan, char bracket)
{
    scan->fresh = take(scan, bracket);
    if (!scan->fresh && !take_word(scan, "null"))
        fail(scan, bracket == '{' ? "an object" : "an array");
    return scan->fresh;
}

static inline bool next_item(struct scan *scan, char closing)
{
    bool fresh = scan->fresh;
    scan->fresh = false;
    if (!fresh && take(scan, ','))
        return true;
    if (take(scan, closing) || scan->fault)
        return false;
    return fresh || fail(scan, closing == '}' ? "a comma or }" : "a comma or ]");
}

bool scan_element(struct scan *scan)
{
    return next_item(scan, ']');
}

bool scan_member(struct scan *scan, struct span *key)
{
    if (!next_item(scan, '}'))
        return false;
    *key = scan_string(scan);
    return take(scan, ':') || fail(scan, "a colon");
}

__attribute__((flatten)) size_t scan_keyed_strings(struct scan *scan, struct keyed_string *out, size_t most)
{
    size_t count = 0;
    while (count < most && scan_element(scan)) {
        struct span text = scan_string(scan);
        out[count++] = (struct keyed_string){text, span_key(text)};

        /* The usual run of plain strings, with nothing but a comma and perhaps a space between them. */
        const char *at = scan->at, *end = scan->end;
        while (count < most && end - at > 3 && *at == ',') {
            const char *opening = at + 1 + (at[1] == ' '), *closing = find_special(opening + 1, end);
            if (*opening != '"' || closing == end || *closing != '"')
                break;
            at = closing + 1;
            out[count++] =
                (struct keyed_string){{opening, at - opening}, key_of_bytes(opening + 1, closing - opening - 1)};
        }
        scan->at = at;
    }
    return count;
}

static void skip_value(struct scan *scan, int depth)
{
    char first = peek(scan);
    if (first == '"') {
        scan_string(scan);
    } else if (first != '{' && first != '[') {
        if (!take_word(scan, "null") && !take_word(scan, "true") && !take_word(scan, "false") && !take_number(scan))
            fail(scan, "a value");
    } else if (depth == SCAN_MAX_DEPTH) {
        fail(scan, "nesting no deeper than 200");
    } else {
        struct span key;
        scan_enter(scan, first);
        while (first == '{' ? scan_member(scan, &key) : scan_element(scan))
            skip_value(scan, depth + 1);
    }
}

struct span scan_value(struct scan *scan)
{
    peek(scan);
    const char *start = scan->at;
    skip_value(scan, 0);
    return (struct span){start, scan->fault ? 0 : scan->at - start};
}

bool scan_find(struct scan *scan, const char *name)
{
    struct span key;
    for (bool inside = scan_enter(scan, '{'); inside && scan_member(scan, &key); scan_value(scan))
        if (span_is(key, name))
            return true;
    return false;
}

int scan_finish(struct scan *scan, struct error *err)
{
    peek(scan);
    if (scan->at < scan->end)
        fail(scan, "the end");
    if (!scan->fault)
        return 0;
    size_t line = 1;
    const char *line_start = scan->start;
    for (const char *next; (next = memchr(line_start, '\n', scan->at - line_start)); line_start = next + 1)
        line++;
    return error_set(err, "expected %s at line %zu, column %td", scan->fault, line, scan->at - line_start + 1);
}

uint64_t span_key(struct span string)
{
    if (string.length < 2)
        return 1;
    if (!memchr(string.start, '\\', string.length))
        return key_of_bytes(string.start + 1, string.length - 2);
    json_auto_t *text = must(json_loadb(string.start, string.length, ANY_VALUE, NULL));
    return key_of_bytes(json_string_value(text), json_string_length(text));
}

bool span_is(struct span string, const char *text)
{
    return span_key(string) == key_of(text);
}

json_t *span_parse(struct span value, struct error *err)
{
    json_error_t why;
    json_t *tree = json_loadb(value.start, value.length, ANY_VALUE, &why);
    return tree ? tree : error_null(err, "%s", why.text);
}
