/* base/options.h: a command's options as one table, which also gives its --help. */
#pragma once
#include "base/base.h"

enum {
    EXIT_USAGE = 2
};

struct option_spec {
    const char *name;
    const char *argument; /* its name in the help; NULL for a switch, whose value becomes "" */
    const char **value;   /* holds the default, or NULL */
    const char *help;
    char letter;
};

struct command_spec {
    const char *name, *operands, *summary;
    const struct option_spec *options;
    size_t option_count;
};

/* Returns the position of the first operand. Exits after --help or a mistake. */
int options_parse(const struct command_spec *command, int argc, char **argv);

/* Both exit with a message on a mistake. */
double option_number(const char *name, const char *text, double least, double most);
__attribute__((noreturn)) void usage_error(const char *format, ...) PRINTF_LIKE(1);
