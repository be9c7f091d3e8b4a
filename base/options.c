#include "base/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_OPTIONS = 48,
    FIRST_LONG_CODE = 256,
};

void usage_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("gpupack: ", stderr);
    vfprintf(stderr, format, args);
    fputs("\n", stderr);
    va_end(args);
    exit(EXIT_USAGE);
}

double option_number(const char *name, const char *text, double least, double most)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !(number >= least && number <= most))
        usage_error("--%s must be a number from %.10g to %.10g, not \"%s\"", name, least, most, text);
    return number;
}

static void print_help(const struct command_spec *command)
{
    printf("Usage: gpupack %s [OPTION]...%s%s\n%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        char form[64], letter[] = {'-', option->letter, ',', ' ', '\0'};
        snprintf(form, sizeof form, "%s--%s %s", option->letter ? letter : "", option->name,
                 option->argument ? option->argument : "");
        printf("  %-32s %s", form, option->help);
        if (*option->value)
            printf(" (default: %s)", *option->value);
        printf("\n");
    }
}

int options_parse(const struct command_spec *command, int argc, char **argv)
{
    struct option table[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * MAX_OPTIONS + 3] = ":h", *next_letter = letters + 2;
    if (command->option_count > MAX_OPTIONS)
        abort();
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        table[i + 1] = (struct option){option->name, option->argument ? required_argument : no_argument, NULL,
                                       option->letter ? option->letter : FIRST_LONG_CODE + (int)i};
        if (option->letter)
            *next_letter++ = option->letter;
        if (option->letter && option->argument)
            *next_letter++ = ':';
    }
    bool given[MAX_OPTIONS] = {false};
    for (int code; (code = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        if (code == 'h') {
            print_help(command);
            exit(EXIT_SUCCESS);
        }
        if (code == '?' || code == ':')
            usage_error("%s %s; see gpupack %s --help", code == ':' ? "a value must follow" : "unknown option",
                        argv[optind - 1], command->name);
        for (size_t i = 0; i < command->option_count; i++) {
            if (table[i + 1].val != code)
                continue;
            if (given[i])
                usage_error("--%s is given twice; see gpupack %s --help", command->options[i].name, command->name);
            given[i] = true;
            *command->options[i].value = optarg ? optarg : "";
        }
    }
    if (!command->operands && optind < argc)
        usage_error("unexpected argument \"%s\"; see gpupack %s --help", argv[optind], command->name);
    return optind;
}
