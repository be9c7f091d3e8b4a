/* api/node/dra.h: what ResourceSlices and ResourceClaims say of NVIDIA's GPUs, in any version of their API. */
#pragma once
#include <jansson.h>

#include "scoring/model/dra.h"

/* Each gives the node's name, which is borrowed, and adds to the facts; or gives "" if no such GPU is concerned. */
const char *dra_slice_decode(const json_t *slice, struct dra_facts *facts);
const char *dra_claim_decode(const json_t *claim, struct dra_facts *facts);
