/* extender/delivery/files.h: the files that pods are given, as a ConfigMap holds them. */
#pragma once
#include <jansson.h>

#include "base/error.h"

/* The ConfigMap's binaryData, which the caller owns, from the folder of --limiter-dir. One architecture is enough. */
json_t *delivery_files_read(const char *folder, struct error *err);
bool delivery_files_cover(const json_t *files, const char *architecture);
/* Whether the ConfigMap has them all, whatever else it has. */
bool delivery_files_are_in(const json_t *files, const json_t *config_map);
