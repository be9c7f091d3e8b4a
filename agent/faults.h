/* agent/faults.h: which errors fail a card, and for how long. `faults` is an object of card UUID: reasons, oldest
 * first. */
#pragma once
#include <jansson.h>

#include "base/base.h"

enum {
    EVERY_XID = 0 /* as in the plugin's lists; a fault that is no Xid counts as this too */
};

/* As NVIDIA's device plugin judges it, given DP_DISABLE_HEALTHCHECKS and DP_ENABLE_HEALTHCHECKS. */
bool xid_is_ignored(unsigned long long xid);

void faults_add(json_t *faults, const char *uuid, const char *reason);
/* The card's first reason, or NULL. */
const char *faults_reason(const json_t *faults, const char *uuid);
/* Ends those that loading the driver afresh mends. */
void faults_end_with_driver(json_t *faults);

/* Adds those of an inventory document that are not ignored. */
void faults_read(json_t *faults, const json_t *document);
void faults_write(const json_t *faults, json_t *document);
