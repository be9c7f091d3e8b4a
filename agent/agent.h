/* agent/agent.h: gpupack agent, as cli/commands.h describes a command. */
#pragma once

int command_agent(int argc, char **argv);
