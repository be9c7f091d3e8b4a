/* cli/simulate/chart.h: an experiment's mean allocation curves, as one SVG that needs nothing from outside. */
#pragma once
#include "base/buffer.h"
#include "cli/simulate/experiment.h"

void chart_write_svg(const struct experiment *experiment, struct buffer *out);
