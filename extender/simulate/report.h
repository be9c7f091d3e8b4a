/* extender/simulate/report.h: a finished experiment, for people and for programs. */
#pragma once
#include "api/base/buffer.h"
#include "extender/simulate/experiment.h"

void report_table(const struct experiment *experiment, struct buffer *out);
void report_json(const struct experiment *experiment, struct buffer *out);
