/* cli/simulate/files.h: what an experiment without departures can leave on disk. */
#pragma once
#include "cli/simulate/experiment.h"

/* NULL for those not given. */
struct file_paths {
    const char *nodes, *pods, *svg, *export;
};

/* Fails if an output cannot be written or is an input. Makes the export's directory, and on failure nothing. */
int files_prepare(const struct file_paths *paths, struct error *err);
/* Draws a finished experiment's mean allocation curves. */
int files_write_svg(const struct experiment *experiment, const char *path, struct error *err);
/* Writes cluster.json, and the first seed's pods.json in order of arrival. */
int files_export(const struct experiment *experiment, const char *directory, struct error *err);
