/* bench/reports.h: times the read-only endpoints and commands, and what a poller costs the scheduler. */
#pragma once

void time_reports(char *gpupack, unsigned seed);
