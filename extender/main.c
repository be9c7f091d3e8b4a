#include <stdio.h>
#include <stdlib.h>

#include "extender/commands.h"
#include "extender/options.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"serve", command_serve, "run the kube-scheduler extender"},
    {"agent", command_agent, "report this machine's GPUs, and who uses them, on its Node"},
    {"status", command_status, "show how much GPU is free, and who has the rest"},
    {"explain", command_explain, "say why a pod is where it is, or still pending"},
    {"simulate", command_simulate, "try manifests on a saved cluster, or compare placement policies"},
};

static void print_help(FILE *out)
{
    fputs("Usage: gpupack COMMAND [OPTION]...\nPacks Kubernetes pods onto whole, sliced and shared GPUs.\n\n", out);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\ngpupack COMMAND --help lists a command's options, and gpupack --version prints the version.\n", out);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    if (strcmp(argv[1], "--version") == 0)
        puts("gpupack " GPUPACK_VERSION);
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_help(stdout);
    else
        usage_error("unknown command \"%s\"; see gpupack --help", argv[1]);
    return EXIT_SUCCESS;
}
