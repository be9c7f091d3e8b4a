#include "cli/simulate/chart.h"

#include <math.h>

/* In pixels. */
enum {
    PLOT_WIDTH = 380,
    PLOT_HEIGHT = 300,
    PLOT_LEFT = 64,
    PLOT_TOP = 96,
    PANEL_WIDTH = PLOT_LEFT + PLOT_WIDTH + 24,
    CHART_HEIGHT = PLOT_TOP + PLOT_HEIGHT + 56,
    LEGEND_TOP = 52,
    LEGEND_ENTRY_WIDTH = 130,
};

enum {
    MOST_TICKS = 8,
    ZOOM_MARGIN_PERCENT = 3,
};

/* A line for each policy, in percent of the capacity. */
struct chart {
    const struct experiment *experiment;
    double allocated[MAX_POLICIES][CURVE_STEPS + 1];
};

struct chart_range {
    double low, high;
};

/* One view of all the lines. What lies outside its ranges is cut off. */
struct chart_panel {
    const char *title;
    struct chart_range x, y;
};

/* Okabe and Ito's colours, which colour-blind readers can tell apart. The dashes do the same in print. */
static const struct {
    const char *colour, *dashes;
} pens[] = {{"#009e73", "none"}, {"#d55e00", "8 3"}, {"#2b8fd0", "2 3"}, {"#cc79a7", "9 3 2 3"}};

/* The chart brings its own background, so it is readable even where the page and the system disagree on the theme. */
static const char dark_style[] =
    "<style>@media (prefers-color-scheme: dark) {"
    " .paper { fill: #0d1117 } text { fill: #e6edf3 } .grid { stroke: #30363d } }</style>\n";

/* XML cannot hold control characters or broken UTF-8, even escaped, so only printable ASCII is kept. */
static void add_escaped(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_add(out, *text >= ' ' && *text <= '~' ? text : "?", 1);
    }
}

static void add_label(struct buffer *out, double x, double y, const char *attributes, const char *text)
{
    buffer_printf(out, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    add_escaped(out, text);
    buffer_add_text(out, "</text>\n");
}

/* Leaves the path open for its points. */
static void begin_line(struct buffer *out, size_t line)
{
    buffer_printf(out, "<path fill=\"none\" stroke-width=\"2\" stroke=\"%s\" stroke-dasharray=\"%s\" d=\"",
                  pens[line % ARRAY_LEN(pens)].colour, pens[line % ARRAY_LEN(pens)].dashes);
}

static double x_pixel(const struct chart_panel *panel, double x)
{
    return PLOT_WIDTH * (x - panel->x.low) / (panel->x.high - panel->x.low);
}

static double y_pixel(const struct chart_panel *panel, double y)
{
    return PLOT_HEIGHT * (panel->y.high - y) / (panel->y.high - panel->y.low);
}

/* 1, 2 or 5 times a power of ten. */
static double tick_step(struct chart_range range)
{
    double least = (range.high - range.low) / MOST_TICKS, power = pow(10, floor(log10(least))), ratio = least / power;
    return power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
}

static void add_ticks(struct buffer *out, const struct chart_panel *panel, bool along_x)
{
    struct chart_range range = along_x ? panel->x : panel->y;
    double step = tick_step(range);
    for (long tick = lround(ceil(range.low / step)); tick <= lround(floor(range.high / step)); tick++) {
        double value = (double)tick * step, x = x_pixel(panel, value), y = y_pixel(panel, value);
        buffer_add_text(out, "<path class=\"grid\" stroke=\"#dde1e6\" ");
        if (along_x)
            buffer_printf(out, "d=\"M%.1f 0V%d\"/><text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">", x, PLOT_HEIGHT, x,
                          PLOT_HEIGHT + 18);
        else
            buffer_printf(out, "d=\"M0 %.1fH%d\"/><text x=\"-8\" y=\"%.1f\" text-anchor=\"end\">", y, PLOT_WIDTH,
                          y + 4);
        buffer_printf(out, "%g</text>\n", value);
    }
}

/* An inner svg element cuts off what lies outside it. */
static void add_lines(struct buffer *out, const struct chart *chart, const struct chart_panel *panel)
{
    buffer_printf(out, "<svg width=\"%d\" height=\"%d\">\n", PLOT_WIDTH, PLOT_HEIGHT);
    for (size_t line = 0; line < chart->experiment->policy_count; line++) {
        begin_line(out, line);
        for (size_t i = 0; i <= CURVE_STEPS; i++)
            buffer_printf(out, "%s%.1f,%.1f", i ? " " : "M",
                          x_pixel(panel, experiment_curve_load(chart->experiment, i)),
                          y_pixel(panel, chart->allocated[line][i]));
        buffer_add_text(out, "\"/>\n");
    }
    buffer_add_text(out, "</svg>\n");
}

static void add_panel(struct buffer *out, const struct chart *chart, const struct chart_panel *panel, size_t position)
{
    buffer_printf(out, "<g transform=\"translate(%zu %d)\">\n", position * PANEL_WIDTH + PLOT_LEFT, PLOT_TOP);
    add_ticks(out, panel, true);
    add_ticks(out, panel, false);
    buffer_printf(out, "<rect width=\"%d\" height=\"%d\" fill=\"none\" stroke=\"#848d97\"/>\n", PLOT_WIDTH,
                  PLOT_HEIGHT);
    add_lines(out, chart, panel);
    add_label(out, 0, -10, "font-weight=\"bold\"", panel->title);
    add_label(out, PLOT_WIDTH / 2.0, PLOT_HEIGHT + 40, "text-anchor=\"middle\"",
              "GPU demand that has arrived (% of capacity)");
    add_label(out, -PLOT_HEIGHT / 2.0, -44, "text-anchor=\"middle\" transform=\"rotate(-90)\"",
              "GPU allocated (% of capacity)");
    buffer_add_text(out, "</g>\n");
}

static void add_legend(struct buffer *out, const struct chart *chart)
{
    for (size_t line = 0; line < chart->experiment->policy_count; line++) {
        size_t left = PLOT_LEFT + line * LEGEND_ENTRY_WIDTH;
        begin_line(out, line);
        buffer_printf(out, "M%zu %dh34\"/>\n", left, LEGEND_TOP);
        add_label(out, (double)left + 40, LEGEND_TOP + 4, "", chart->experiment->policies[line]);
    }
}

static void mean_curve(const struct experiment *experiment, size_t policy, double *percents)
{
    for (size_t step = 0; step <= CURVE_STEPS; step++) {
        double total = 0;
        for (size_t seed = 0; seed < experiment->seed_count; seed++)
            total += (double)experiment_curve(experiment, policy, seed)[step];
        percents[step] = 100 * total / (double)experiment->seed_count / (double)experiment->workload->capacity;
    }
}

/* Shows where the two lines that end highest level off. */
static struct chart_panel zoom_panel(const struct chart *chart)
{
    double best = 0, second = 0, top_load = experiment_top_load(chart->experiment);
    for (size_t i = 0; i < chart->experiment->policy_count; i++) {
        double end = chart->allocated[i][CURVE_STEPS];
        second = MAX(second, MIN(best, end));
        best = MAX(best, end);
    }
    double low = MAX(floor((chart->experiment->policy_count > 1 ? second : best) - ZOOM_MARGIN_PERCENT), 0);
    return (struct chart_panel){"The last few percent", {low < top_load ? low : 0, top_load}, {low, ceil(best + 0.5)}};
}

void chart_write_svg(const struct experiment *experiment, struct buffer *out)
{
    struct chart chart = {.experiment = experiment};
    for (size_t i = 0; i < experiment->policy_count; i++)
        mean_curve(experiment, i, chart.allocated[i]);
    struct chart_panel panels[] = {{"The whole run", {0, experiment_top_load(experiment)}, {0, 100}},
                                   zoom_panel(&chart)};
    const struct workload *workload = experiment->workload;
    AUTO_BUFFER title = {0};
    buffer_printf(&title, "%.60s: %zu nodes, %zu seed%s", basename(workload->name), workload->node_count,
                  experiment->seed_count, experiment->seed_count > 1 ? "s" : "");

    size_t width = ARRAY_LEN(panels) * PANEL_WIDTH;
    buffer_printf(out,
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%zu\" height=\"%d\" viewBox=\"0 0 %zu %d\" "
                  "role=\"img\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#1f2328\">\n<title>",
                  width, CHART_HEIGHT, width, CHART_HEIGHT);
    add_escaped(out, title.data);
    buffer_printf(out, "</title>\n%s<rect class=\"paper\" width=\"%zu\" height=\"%d\" fill=\"#fff\"/>\n", dark_style,
                  width, CHART_HEIGHT);
    add_label(out, PLOT_LEFT, 28, "font-size=\"16\" font-weight=\"bold\"", title.data);
    add_legend(out, &chart);
    for (size_t i = 0; i < ARRAY_LEN(panels); i++)
        add_panel(out, &chart, &panels[i], i);
    buffer_add_text(out, "</svg>\n");
}
