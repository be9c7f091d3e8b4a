/* api/pod/holder.h: the pod that takes a card from the device plugin, so that others can share it. */
#pragma once
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct holder_settings {
    const char *namespace, *image;
    const char *priority_class; /* or NULL */
};

/* It names no node and no real scheduler, so it takes nothing until gpupack binds it.
 * The kubelet tells pods apart only by name, so the serial number must never repeat. Unless it is `sized`, it names no
 * CPU or memory, which leaves those to the namespace's LimitRange. The caller owns the pod. */
json_t *holder_encode(const struct holder_settings *settings, const char *node, const char *node_uid, uint64_t serial,
                      bool sized);

bool holder_has_name(const char *name);
/* Whether the pod has a holder's label, name and owner. */
bool holder_recognise(const json_t *pod);
