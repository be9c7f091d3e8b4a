/* api/pod/holder.h: the pod that takes a card from the device plugin, so that others can share it. */
#pragma once
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct holder_settings {
    const char *namespace, *image;
    const char *priority_class; /* or NULL */
    /* Quantities. The requests are fixed, since fitting leaves room for holders that do not exist yet. */
    const char *cpu_limit, *memory_limit;
    const char *pull_secrets; /* NAME[,NAME], or NULL */
    const char *labels;       /* KEY=VALUE[,KEY=VALUE], or NULL */
    int64_t user;             /* 0 leaves the choice to the cluster or the image */
};

struct holder_settings holder_defaults(void);

/* Fails if the limits or the labels could not make a pod. The message names the option. */
int holder_settings_check(const struct holder_settings *settings, struct error *err);

/* It names no node and no real scheduler, so it takes nothing until gpupack binds it.
 * The kubelet tells pods apart only by name, so the serial number must never repeat. Unless it is `sized`, it names no
 * CPU or memory, which leaves those to the namespace's LimitRange. The caller owns the pod. */
json_t *holder_encode(const struct holder_settings *settings, const char *node, const char *node_uid, uint64_t serial,
                      bool sized);

bool holder_has_name(const char *name);
/* Whether the pod has a holder's label, name and owner. */
bool holder_recognise(const json_t *pod);
