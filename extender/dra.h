/* extender/dra.h: finds the DRA API, and feeds the ledger from its ResourceSlices and ResourceClaims. */
#pragma once
#include "extender/service.h"
#include "ledger/dra.h"

/* Adds the path of the API's version to the buffer, or nothing if the cluster lacks the API. */
int dra_api_find(struct kube_client *kube, struct buffer *path, struct error *err);

/* For an object of a watch or a file. */
void dra_object_seen(struct ledger *ledger, enum dra_kind kind, const json_t *object, bool deleted);

/* Threads, like those of service.h. Each counts `dra_unlisted` down once it knows what there is. */
void *sync_slices(void *service);
void *sync_claims(void *service);
