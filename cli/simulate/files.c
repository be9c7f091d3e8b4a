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

int files_write_svg(const struct experiment *experiment, const char *path, struct error *err)
{
    AUTO_BUFFER svg = {0};
    chart_write_svg(experiment, &svg);
    FILE *file = fopen(path, "we");
    if (!file)
        return cannot_write(path, err);
    fputs(svg.data, file);
    return close_written(file, path, err);
}

static json_t *pod_object(const struct workload *workload, const struct event *event)
{
    const struct shape *shape = &workload->shapes[event->shape];
    json_t *pod = manifest_pod(&shape->spec, event->pod);
    json_object_set_new(tree_get(pod, "metadata", "annotations"), DEMAND_ANNOTATION,
                        json_sprintf("%.15g", (double)shape->amount / (double)workload->amount_per_unit));
    return pod;
}

/* Writes the schedule's pods or, given none, the nodes. */
static int write_list(const struct workload *workload, const struct schedule *pods, const char *directory,
                      struct error *err)
{
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "%s/%s", directory, pods ? PODS_FILE : CLUSTER_FILE);
    FILE *file = fopen(path.data, "we");
    if (!file)
        return cannot_write(path.data, err);
    fputs("{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[", file);
    for (size_t i = 0; i < (pods ? pods->count : workload->node_count) && !ferror(file); i++) {
        json_auto_t *item = pods ? pod_object(workload, &pods->events[i]) : json_incref(workload->nodes[i].object);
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
    int result = write_list(workload, NULL, directory, err) < 0 ? -1 : write_list(workload, &schedule, directory, err);
    free(schedule.events);
    return result;
}
