/* extender/serve.h: gpupack serve, as cli/commands.h describes a command. */
#pragma once

int command_serve(int argc, char **argv);
