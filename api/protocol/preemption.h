/* api/protocol/preemption.h: the preempt verb's bodies. */
#pragma once
#include "base/buffer.h"
#include "base/json/scan.h"

/* The scheduler's proposal in one form, whichever it sent: {node: {"Pods": [{"UID": …}], "NumPDBViolations": n}}.
 * That is also the form of the reply. The caller frees both trees, even on failure. */
int preempt_args_decode(struct span body, json_t **pod, json_t **proposal, struct error *err);
void preempt_reply(json_t *victims_by_node, struct buffer *out);
