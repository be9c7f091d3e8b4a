/* extender/cluster_file.h: fills a ledger from a saved cluster. */
#pragma once
#include "ledger/ledger.h"

/* Reads the Nodes and Pods of a JSON or YAML file, and passes over other kinds. */
int cluster_file_load(struct ledger *ledger, const char *path, struct error *err);
/* Also adds the objects themselves to the two arrays. */
int cluster_file_load_keeping(struct ledger *ledger, const char *path, json_t *nodes, json_t *pods, struct error *err);
