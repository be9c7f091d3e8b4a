/* cli/commands.h: each takes the arguments from its own name on, and returns the exit status. */
#pragma once

#define GPUPACK_VERSION "0.1.0"

int command_agent(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_simulate(int argc, char **argv);
int command_status(int argc, char **argv);
