/* cli/commands.h: each takes the arguments from its own name on, and returns the exit status. */
#pragma once

int command_explain(int argc, char **argv);
int command_simulate(int argc, char **argv);
int command_status(int argc, char **argv);
