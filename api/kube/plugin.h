/* api/kube/plugin.h: runs a kubeconfig's exec plugin. */
#pragma once
#include "api/kube/config.h"
#include "api/kube/stop.h"

/* The `status` of the ExecCredential that it printed, which the caller owns, or NULL. That holds a token, or a
 * certificate and its key, or all three. *expires_ms is by clock_ms(), and INT64_MAX for never. */
json_t *kube_plugin_run(const struct kube_plugin *plugin, const struct stop *stop, int64_t *expires_ms,
                        struct error *err);
