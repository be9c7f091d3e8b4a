/* base/json/scan.h: walks JSON text in place, for documents too large or too hot to build as a tree.
 * All that it passes over is checked as jansson would check it, except that numbers may be of any size. It must be,
 * since scanned text is copied into replies without being parsed again. */
#pragma once
#include <jansson.h>

#include "base/error.h"

enum {
    SCAN_MAX_DEPTH = 200
};

struct span {
    const char *start;
    size_t length;
};

/* After a fault every call returns false or an empty span, so callers need to check only at the end. */
struct scan {
    const char *start, *at, *end;
    const char *fault; /* what was expected at `at` */
    bool fresh;        /* just inside a bracket, so no comma is due */
};

struct scan scan_of(struct span text);

/* Steps inside an object ('{') or array ('['). A null is passed over, and gives false with no fault. */
bool scan_enter(struct scan *scan, char bracket);
/* Move to the next member or element, whose value the caller must then consume; false steps out. */
bool scan_member(struct scan *scan, struct span *key);
bool scan_element(struct scan *scan);
/* Steps inside an object, and stops just before the value of that member. */
bool scan_find(struct scan *scan, const char *name);

/* Consume one value and return its text, with any quotes and escapes. */
struct span scan_value(struct scan *scan);
struct span scan_string(struct scan *scan);

struct keyed_string {
    struct span text;
    uint64_t key; /* span_key() of it */
};
/* Consumes the elements of an array of strings that was just entered, up to `most` of them. Returns how many. */
size_t scan_keyed_strings(struct scan *scan, struct keyed_string *out, size_t most);

/* Checks that nothing follows and that there was no fault. The error gives the line and column. */
int scan_finish(struct scan *scan, struct error *err);

/* Whether a scanned string, such as a key, stands for this text. */
bool span_is(struct span string, const char *text);
/* key_of() the text that a scanned string stands for. */
uint64_t span_key(struct span string);
/* The tree of a scanned value, which the caller owns, or NULL. Strings may hold NUL. */
json_t *span_parse(struct span value, struct error *err);
