/* api/node/reading.h: what the steps of node_decode() share. They run in the order in which they are declared. */
#pragma once
#include "api/node/node.h"
#include "api/pod/keys.h"
#include "base/error.h"
#include "base/json/tree.h"
#include "scoring/model/mig.h"

enum {
    MAX_REPLICAS = 65535,
    WHOLE_GPU_FACTS = 0, /* the position in node_reading.facts of nvidia.com/gpu, which is always there */
};

/* What the labels say of the devices behind one resource, or behind it and its .shared twin. */
struct label_facts {
    char resource[RESOURCE_SIZE]; /* without .shared */
    char model[MODEL_SIZE];
    struct mig_name profile;             /* empty text: whole cards */
    int32_t count, memory_mib, replicas; /* 0 if unknown */
    enum sharing sharing;
};

/* What the plugin advertises of one resource. It has the same position as its pool_spec. */
struct advertised {
    size_t facts_at; /* in node_reading.facts */
    int32_t capacity;
    int32_t devices;          /* capacity over replicas */
    bool renamed;             /* ends in .shared */
    bool has_unknown_devices; /* more than the labels or the inventory describe */
};

struct node_reading {
    struct inventory *inventory;
    json_t *labels;
    struct advertised *advertised;
    struct label_facts *facts;
    size_t pool_count, facts_count;
    bool plugin_present;
    bool several_replicas; /* the administrator allows them */
    bool gke;              /* the facts come from GKE's labels */
    bool mixed;            /* NVIDIA's mixed strategy is configured, and MIG may be on */
    bool mig_everywhere;
    bool mig_invalid;      /* MIG is on, and the labels do not say how the cards are divided */
    bool annotated;        /* cards and units come from the annotation */
    bool lists_every_card; /* and that names none as unread */
    bool by_agent;         /* and not by hand */
    bool over_limit;
    const char *foreign_sign;     /* the key that shows another scheduler's plugin; or NULL */
    const char *renamed_resource; /* or NULL */
    bool pools_are_foreign;       /* that plugin serves the nvidia.com resources */
};

/* resources.c: CPU and memory; and for each GPU resource a pool, what is advertised of it, and empty facts. */
void resources_read(struct node_reading *reading, const json_t *status);
/* The position of the facts for a resource name of `length` bytes. If it is new, reading->facts grows and may move. */
size_t facts_for(struct node_reading *reading, const char *resource, size_t length);

/* foreign.c: notes the GPU resources that are no pool. */
void foreign_resources_read(struct node_reading *reading, const json_t *status);

/* gke.c or nvidia.c fill in the facts, and then cloud.c and foreign.c what those lack. */
bool gke_labels_apply(const struct node_reading *reading);
void gke_labels_read(struct node_reading *reading);
void nvidia_labels_read(struct node_reading *reading);
void cloud_labels_read(struct node_reading *reading);
void hami_annotation_read(struct node_reading *reading, const json_t *annotations, const json_t *status);
bool gke_serves_gpus(const struct node_reading *reading); /* with its own plugin */
int32_t gke_memory_mib(const char *accelerator);          /* a card's, estimated; 0 if unknown */
bool gke_allows_several_replicas(const struct label_facts *facts, const struct advertised *advertised);

/* annotation.c: adds cards and POOL_NONE units, or fails and adds none. */
int annotation_read(struct node_reading *reading, const json_t *annotation, struct error *err);

/* stale.c: removes the pools that the labels or the inventory rule out. */
void stale_pools_drop(struct node_reading *reading);

/* pools.c: settles each pool's replicas, and how many devices are behind it. */
void pools_settle_sharing(struct node_reading *reading);

/* labelled.c: adds the cards and POOL_NONE units that the facts describe. */
void labelled_cards_add(struct node_reading *reading);

/* pools.c: gives every pool its units, adding unknown ones as needed, and closes those with bad devices. */
void pools_fill(struct node_reading *reading);

/* isolation.c: sets the isolation of the node and of each pool. */
void isolation_judge(struct node_reading *reading);

/* foreign.c: closes what another plugin serves. */
void foreign_close(struct node_reading *reading);
