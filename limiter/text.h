/* limiter/text.h: the little that the limiter does with strings. */
#pragma once
#include "limiter/system.h"

size_t text_length(const char *text);
bool text_equal(const char *a, const char *b);
/* What follows the prefix, or NULL if text does not start with it. */
const char *text_after(const char *text, const char *prefix);
const char *text_file_name(const char *path);

/* Continues a hash, which starts from 0. Never gives 0. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count);
uint64_t hash_text(const char *text);

/* Starts zeroed, always ends in a zero, and drops what does not fit. */
struct line {
    size_t length;
    char text[248];
};
void line_add(struct line *line, const char *text);
void line_add_number(struct line *line, uint64_t number);
