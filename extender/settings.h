/* extender/settings.h: the options of gpupack serve. */
#pragma once
#include "extender/leader/leader.h"
#include "extender/listeners.h"

struct settings {
    struct listener_settings listeners;
    struct leader_settings leader;
    struct leadership *leadership;
    const char *kubeconfig, *cluster, *device_prefix, *limiter_dir;
    struct policy *policy;
    int64_t hold_ms, overuse_ms;
    size_t plan_ahead;
    struct holder_settings holders;
    bool shortlist, borrowing;
};

/* Exits after --help or a mistake. The caller owns the policy and the leadership. */
struct settings settings_read(int argc, char **argv);
