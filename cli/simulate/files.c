#include "cli/simulate/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json/tree.h"
#include "cli/simulate/chart.h"

/* In the workload's unit, so that a replay can add up what it placed. */
#define DEMAND_ANNOTATION "internal.gpupack.io/simulated-demand"

#define CLUSTER_FILE "cluster.json"
#define PODS_FILE "pods.json"

enum {
    ZOOM_MARGIN_PERCENT = 3
};

static int cannot_write(const char *path, struct error *err)
{
    return error_set(err, "cannot write %s: %s", path, strerror(errno));
}

static int close_written(FILE *file, const char *path, struct error *err)
{
    bool failed = ferror(file);
    return fclose(file) != 0 || failed ? cannot_write(path, err) : 0;
}

static bool is_same_file(const struct stat *file, const char *path)
{
    struct stat other;
    return path && stat(path, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

static int check_can_create(const char *path, struct error *err)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return cannot_write(path, err);
    close(descriptor);
    unlink(path);
    return 0;
}

/* What exists is not opened, since closing a named pipe would end its reader. */
static int check_output(const struct file_paths *paths, const char *path, struct error *err)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return check_can_create(path, err);
    if (is_same_file(&file, paths->nodes) || is_same_file(&file, paths->pods))
        return error_set(err, "cannot write %s: it is an input trace; choose another path", path);
    if (S_ISDIR(file.st_mode))
        return error_set(err, "cannot write %s: it is a directory", path);
    return access(path, W_OK) < 0 ? cannot_write(path, err) : 0;
}

static int check_outputs(const struct file_paths *paths, struct error *err)
{
    const char *names[] = {CLUSTER_FILE, PODS_FILE};
    for (size_t i = 0; paths->export && i < ARRAY_LEN(names); i++) {
        AUTO_BUFFER path = {0};
        buffer_printf(&path, "%s/%s", paths->export, names[i]);
        if (check_output(paths, path.data, err) < 0)
            return -1;
    }
    return paths->svg ? check_output(paths, paths->svg, err) : 0;
}

int files_prepare(const struct file_paths *paths, struct error *err)
{
    /* The directory comes first, because the chart's path may lead through it. */
    bool made = paths->export && mkdir(paths->export, 0777) == 0;
    if (paths->export && !made && errno != EEXIST)
        return cannot_write(paths->export, err);
    int result = check_outputs(paths, err);
    if (result < 0 && made)
        rmdir(paths->export);
    return result;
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
    double best = 0, second = 0;
    for (size_t i = 0; i < chart->line_count; i++) {
        double end = chart->lines[i].y[CURVE_STEPS];
        second = MAX(second, MIN(best, end));
        best = MAX(best, end);
    }
    double low = MAX(floor((chart->line_count > 1 ? second : best) - ZOOM_MARGIN_PERCENT), 0);
    double top_load = chart->x[CURVE_STEPS];
    return (struct chart_panel){"The last few percent", {low < top_load ? low : 0, top_load}, {low, ceil(best + 0.5)}};
}

static void draw(const struct experiment *experiment, struct buffer *out)
{
    double loads[CURVE_STEPS + 1], allocated[MAX_POLICIES][CURVE_STEPS + 1];
    struct chart_line lines[MAX_POLICIES];
    for (size_t step = 0; step <= CURVE_STEPS; step++)
        loads[step] = experiment_curve_load(experiment, step);
    for (size_t i = 0; i < experiment->policy_count; i++) {
        mean_curve(experiment, i, allocated[i]);
        lines[i] = (struct chart_line){experiment->policies[i], allocated[i]};
    }
    const struct workload *workload = experiment->workload;
    AUTO_BUFFER title = {0};
    buffer_printf(&title, "%.60s: %zu nodes, %zu seed%s", basename(workload->name), workload->node_count,
                  experiment->seed_count, experiment->seed_count > 1 ? "s" : "");
    struct chart_panel panels[2] = {{"The whole run", {0, loads[CURVE_STEPS]}, {0, 100}}};
    struct chart chart = {
        .title = title.data,
        .x_label = "GPU demand that has arrived (% of capacity)",
        .y_label = "GPU allocated (% of capacity)",
        .point_count = ARRAY_LEN(loads),
        .line_count = experiment->policy_count,
        .panel_count = ARRAY_LEN(panels),
        .x = loads,
        .lines = lines,
        .panels = panels,
    };
    panels[1] = zoom_panel(&chart);
    chart_write_svg(&chart, out);
}

int files_write_svg(const struct experiment *experiment, const char *path, struct error *err)
{
    AUTO_BUFFER svg = {0};
    draw(experiment, &svg);
    FILE *file = fopen(path, "we");
    if (!file)
        return cannot_write(path, err);
    fputs(svg.data, file);
    return close_written(file, path, err);
}

static json_t *node_object(const struct workload *workload, const struct schedule *schedule, size_t position)
{
    (void)schedule;
    return json_incref(workload->nodes[position].object);
}

static json_t *pod_object(const struct workload *workload, const struct schedule *schedule, size_t position)
{
    const struct event *event = &schedule->events[position];
    const struct shape *shape = &workload->shapes[event->shape];
    json_t *pod = manifest_pod(&shape->spec, event->pod);
    json_object_set_new(tree_get(pod, "metadata", "annotations"), DEMAND_ANNOTATION,
                        json_sprintf("%.15g", (double)shape->amount / (double)workload->amount_per_unit));
    return pod;
}

struct list {
    const char *file_name;
    size_t count;
    json_t *(*item)(const struct workload *workload, const struct schedule *schedule, size_t position);
};

static int write_list(const struct workload *workload, const struct schedule *schedule, const char *directory,
                      struct list list, struct error *err)
{
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "%s/%s", directory, list.file_name);
    FILE *file = fopen(path.data, "we");
    if (!file)
        return cannot_write(path.data, err);
    fputs("{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[", file);
    for (size_t i = 0; i < list.count && !ferror(file); i++) {
        json_auto_t *item = list.item(workload, schedule, i);
        fputs(i ? ",\n" : "\n", file);
        json_dumpf(item, file, JSON_COMPACT);
    }
    fputs("\n]}\n", file);
    return close_written(file, path.data, err);
}

int files_export(const struct experiment *experiment, const char *directory, struct error *err)
{
    const struct workload *workload = experiment->workload;
    struct schedule schedule = schedule_filling(workload, experiment_top_load(experiment), experiment->first_seed);
    const struct list lists[] = {{CLUSTER_FILE, workload->node_count, node_object},
                                 {PODS_FILE, schedule.count, pod_object}};
    int result = 0;
    for (size_t i = 0; i < ARRAY_LEN(lists) && result == 0; i++)
        result = write_list(workload, &schedule, directory, lists[i], err);
    free(schedule.events);
    return result;
}
