/* cli/terminal.h: output in which no name or message can act on a terminal. */
#pragma once
#include <jansson.h>

#include "base/error.h"

/* Prints one line. Control characters in it, line ends too, show as \u001b. */
void terminal_line(const char *format, ...) PRINTF_LIKE(1);
void terminal_json(const json_t *tree);
/* Takes over an array of rows, each an array of strings, and prints them in columns after an empty line. The first is
 * the header, and nothing is printed if it is the only one. */
void terminal_table(json_t *rows);
/* The table of reasons in a tree from misses_tree(). */
void terminal_reasons(const json_t *misses);

/* Both return the exit status. The second fails if the output could not be written. */
int terminal_fail(const struct error *err);
int terminal_finish(int status);
