/* cli/simulate/report.h: a finished experiment, for people and for programs. */
#pragma once
#include "base/buffer.h"
#include "cli/simulate/experiment.h"

void report_table(const struct experiment *experiment, struct buffer *out);
void report_json(const struct experiment *experiment, struct buffer *out);
