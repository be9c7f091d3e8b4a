#include <stdio.h>
#include <stdlib.h>

#include "agent/agent.h"
#include "base/options.h"
#include "base/version.h"
#include "cli/commands.h"
#include "extender/serve.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
    bool has_json;
} commands[] = {
    {"serve", command_serve, "run the kube-scheduler extender", false},
    {"agent", command_agent, "report this machine's GPUs, and who uses them, on its Node", false},
    {"status", command_status, "show how much GPU is free, and who has the rest", true},
    {"explain", command_explain, "say why a pod is where it is, or still pending", true},
    {"simulate", command_simulate, "try manifests on a saved cluster, or compare placement policies", true},
};

static void print_help(FILE *out)
{
    fputs("Usage: gpupack COMMAND [OPTION]...\nPacks Kubernetes pods onto whole, sliced and shared GPUs.\n\n", out);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\ngpupack COMMAND --help lists a command's options, and gpupack --version prints the version.\n", out);
}

/* Rewrites kubectl's -o json, -o=json and -ojson as --json. Returns the new count. */
static int accept_output_option(int argc, char **argv)
{
    static char json_option[] = "--json";
    int from = 0, to = 0;
    for (; from < argc && strcmp(argv[from], "--") != 0; from++) {
        const char *format = after_prefix(argv[from], "-o");
        if (format && !*format && from + 1 < argc)
            format = argv[++from];
        if (format && strcmp(format + (*format == '='), "json") != 0)
            usage_error("-o takes only json");
        argv[to++] = format ? json_option : argv[from];
    }
    while (from < argc)
        argv[to++] = argv[from++];
    argv[to] = NULL;
    return to;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run((commands[i].has_json ? accept_output_option(argc, argv) : argc) - 1, argv + 1);
    if (strcmp(argv[1], "--version") == 0)
        puts("gpupack " GPUPACK_VERSION);
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_help(stdout);
    else
        usage_error("unknown command \"%s\"; see gpupack --help", argv[1]);
    return EXIT_SUCCESS;
}
