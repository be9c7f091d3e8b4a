/* cli/whatif/whatif.h: tries manifests on a saved cluster, in memory. */
#pragma once
#include <stdbool.h>

enum {
    EXIT_NO_FIT = 3
};

/* Prints the report, and returns the exit status. */
int whatif_run(const char *cluster_path, const char *manifest_path, const char *policy_name, bool as_json);
