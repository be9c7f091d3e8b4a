/* ledger/ledger.h: every pod's booking, and the only thing that changes the cluster model.
 * It takes no lock, makes no call and reads no clock. Each feature has a header of its own beside this one. */
#pragma once
#include "ledger/types.h"

struct ledger *ledger_create(struct ledger_settings settings);
void ledger_destroy(struct ledger *ledger);
/* Ends whatever has run out by then. */
void ledger_expire(struct ledger *ledger, int64_t now_ms);

/* News from the cluster. The ledger takes over the inventory, and the pod's needs or booking. */
void ledger_node_seen(struct ledger *ledger, const char *name, struct inventory *inventory);
void ledger_node_gone(struct ledger *ledger, const char *name);
void ledger_pod_seen(struct ledger *ledger, struct pod *pod);
/* False if there was no such pod. */
bool ledger_pod_gone(struct ledger *ledger, const char *uid);
/* Whatever was not seen between the two calls is gone. */
void ledger_nodes_listing(struct ledger *ledger);
void ledger_nodes_listed(struct ledger *ledger);
void ledger_pods_listing(struct ledger *ledger);
void ledger_pods_listed(struct ledger *ledger);

/* Whether the watch has shown that version of the pod, and so all that happened to any pod before it. */
bool ledger_has_watched(const struct ledger *ledger, const char *uid, const char *version);
/* Whether some node has GPUs that only another scheduler could place. */
bool ledger_has_foreign_gpus(const struct ledger *ledger);
