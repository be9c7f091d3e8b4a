/* bench/fleet.h: a generated cluster of 8-card nodes, and a stream of pods of hundreds of shapes. */
#pragma once
#include "base/buffer.h"
#include "ledger/ledger.h"

enum {
    FLEET_SHAPES = 400
};

struct fleet {
    size_t node_count;
    bool plugin; /* whole and time-sliced nvidia.com/gpu in place of gpupack's own cards */
    unsigned short random[3];
    struct ledger *ledger;
    size_t pods_made;
    size_t *running, running_count; /* pod numbers */
    struct buffer saved;            /* the full cluster, as a file for serve --cluster */
};

/* Fills the nodes to 85% through the default policy, then deletes pods at random down to 70%, which leaves holes as
 * use does. `save` also fills in `saved`. */
struct fleet *fleet_create(size_t node_count, bool plugin, bool save, unsigned seed);
void fleet_destroy(struct fleet *fleet);

size_t fleet_random(struct fleet *fleet, size_t below);
/* Takes a random pod out of `running`, and returns its number. */
size_t fleet_pick_leaver(struct fleet *fleet);

struct label {
    char text[48];
};
struct label fleet_node_name(size_t node);
struct label fleet_pod_name(size_t pod); /* also its UID */
json_t *fleet_node(const struct fleet *fleet, size_t node);
json_t *fleet_pod(const struct fleet *fleet, size_t pod);

/* Decides and binds one pod in the fleet's own ledger. Returns its node, or NO_NODE. */
uint32_t fleet_place(struct fleet *fleet, const json_t *tree, struct decision *decision, json_t **annotations);
