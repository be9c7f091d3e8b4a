/* extender/simulate/files.h: what an experiment without departures can leave on disk. */
#pragma once
#include "extender/simulate/experiment.h"

/* Draws a finished experiment's mean allocation curves. */
int files_write_svg(const struct experiment *experiment, const char *path, struct error *err);
/* Writes cluster.json, and the first seed's pods.json in order of arrival. Makes the directory if need be. */
int files_export(const struct experiment *experiment, const char *directory, struct error *err);
