/* tests/support/world.h: a ledger with shorthand for nodes and pods, which are written as YAML. */
#pragma once
#include <jansson.h>

#include "ledger/binding.h"
#include "ledger/core.h"
#include "ledger/decide.h"
#include "ledger/ledger.h"
#include "tests/support/unit.h"

enum {
    HOLD_MS = 5000
};

json_t *yaml_of(const char *format, ...) PRINTF_LIKE(1);

/* A managed node whose cards are named "<node>-0" and on, with these sizes in MiB; the list ends at 0. */
void add_managed_node(struct ledger *ledger, const char *name, const int *memory_mib);
void add_node(struct ledger *ledger, const char *name, const char *labels, const char *inventory,
              const char *allocatable);

/* A pod whose name is its UID, with one container and these limits. */
json_t *pod_with(const char *uid, const char *limits);
void see_pod(struct ledger *ledger, const json_t *tree);
/* Offers every node, and returns the name of the best or "". */
const char *filter(struct ledger *ledger, const json_t *tree, int64_t now_ms);
/* Begins a bind. On success the tree becomes the pod as the API server would store it. */
int begin_bind(struct ledger *ledger, json_t *tree, const char *node, struct ticket *ticket);

const struct node *node_named(const struct ledger *ledger, const char *name);
int free_mib(const struct ledger *ledger, const char *node, size_t device);

#define AUTO_LEDGER __attribute__((cleanup(end_ledger))) struct ledger *
struct ledger *new_ledger(void);
void end_ledger(struct ledger **ledger);
