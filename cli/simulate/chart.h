/* cli/simulate/chart.h: line charts as one SVG that needs nothing from outside. */
#pragma once
#include "base/buffer.h"

struct chart_line {
    const char *name;
    const double *y; /* one for each of the chart's x */
};

struct chart_range {
    double low, high; /* low is the lesser */
};

/* One view of all the lines. What lies outside its ranges is cut off. */
struct chart_panel {
    const char *title;
    struct chart_range x, y;
};

/* Any text may hold any bytes. */
struct chart {
    const char *title, *x_label, *y_label;
    size_t point_count, line_count, panel_count;
    const double *x;
    const struct chart_line *lines;
    const struct chart_panel *panels;
};

void chart_write_svg(const struct chart *chart, struct buffer *out);
