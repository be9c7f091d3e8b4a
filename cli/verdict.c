#include "cli/verdict.h"

#include "api/kube/selectors.h"
#include "base/json/tree.h"
#include "cli/terminal.h"
#include "report/explain.h"

struct entry *verdict_find_by_name(const struct ledger *ledger, const char *namespace, const char *name)
{
    for (size_t i = 0; i < ledger->pods.capacity; i++) {
        struct entry *entry = ledger->pods.slots[i].pointer;
        if (entry && strcmp(entry->name, name) == 0 && strcmp(entry->namespace, namespace) == 0)
            return entry;
    }
    return NULL;
}

static bool shares_a_device(const struct booking *a, const struct booking *b)
{
    for (size_t i = 0; i < a->item_count; i++)
        for (size_t j = 0; j < b->item_count; j++)
            if (a->items[i].key == b->items[j].key)
                return true;
    return false;
}

/* The scores of the day are not kept, so this says who chose and what the choice comes to now. */
static json_t *why_there(const struct ledger *ledger, const struct entry *entry)
{
    if (entry->booking.unreadable)
        return explain_text("its GPU record cannot be read: %s", entry->problem ? entry->problem : "");
    if (entry->state == POD_RESERVED)
        return json_string("room is kept for it there, while other pods leave");
    if (entry->state == POD_HELD)
        return json_string("that node ranks best, and room is held there until kube-scheduler binds the pod");
    if (!entry->booking.item_count)
        return json_string("it asks for no GPU");
    if (entry->booking.items[0].seats)
        return json_string("the node's device plugin offers what it asks for, and had room when it was scheduled");
    int sharers = 0;
    for (const struct entry *other = ledger->sites[entry->node].pods; other; other = other->on_node.next)
        sharers += other != entry && shares_a_device(&entry->booking, &other->booking);
    return explain_text("gpupack ranked that device best among those with room on the node when the pod was bound; "
                        "%d other %s it now",
                        sharers, sharers == 1 ? "pod shares" : "pods share");
}

static void describe_placed(json_t *verdict, const struct ledger *ledger, const struct entry *entry)
{
    static const char *const names[] = {[POD_RESERVED] = "reserved",
                                        [POD_HELD] = "held",
                                        [POD_BINDING] = "binding",
                                        [POD_UNCERTAIN] = "binding",
                                        [POD_BOUND] = "bound"};
    const struct node *node = &ledger->cluster.nodes[entry->node];
    json_object_update_new(
        verdict,
        json_pack("{s:s, s:o, s:o, s:o}", "state", names[entry->state], "node", explain_text("%s", node->name),
                  "devices", explain_devices(node, &entry->booking, pod_name_key(entry->namespace, entry->name)), "why",
                  why_there(ledger, entry)));
}

static json_t *why_pending(const json_t *misses)
{
    json_int_t fitting = json_integer_value(tree_get(misses, "fittingNodes"));
    if (fitting)
        return explain_text("gpupack has room for it on %lld %s, so GPU room is not what it waits for",
                            (long long)fitting, fitting == 1 ? "node" : "nodes");
    json_t *miss = tree_get(misses, "nearestMiss");
    return miss ? json_incref(miss) : json_string("no node suits it");
}

json_t *verdict_of(const struct ledger *ledger, struct entry *entry, const bool *admitted)
{
    json_t *verdict =
        json_pack("{s:s, s:n, s:n, s:[], s:n, s:n, s:[], s:n, s:n}", "state", entry ? "pending" : "unknown", "why",
                  "node", "devices", "fittingNodes", "nearestMiss", "reasons", "schedulerMessage", "asked");
    if (!entry)
        return verdict;
    if (entry->node != NO_NODE) {
        describe_placed(verdict, ledger, entry);
    } else if (!entry->needs) {
        json_object_set_new(verdict, "state", json_string("invalid"));
        json_object_set_new(verdict, "why", explain_text("%s", entry->problem ? entry->problem : ""));
    } else {
        struct query query = ledger_query(ledger, entry);
        json_object_update_new(verdict, explain_misses(&ledger->cluster, &query, admitted));
        json_object_set_new(verdict, "why", why_pending(verdict));
        if (!admitted)
            json_object_set_new(verdict, "asked", json_boolean(entry->decided || entry->last_refusal.refusal));
    }
    return verdict;
}

void verdict_add_message(json_t *verdict, const json_t *pod)
{
    json_t *message = explain_scheduler_message(pod);
    if (message && strcmp(tree_text(verdict, "state"), "bound") != 0)
        json_object_set(verdict, "schedulerMessage", message);
}

bool *verdict_admitted_nodes(const struct ledger *ledger, const json_t *nodes, const json_t *pod)
{
    bool *admitted = new_array(ledger->cluster.node_count, sizeof *admitted);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *object = json_array_get(nodes, i);
        const char *name = tree_text(object, "metadata", "name"), *pinned = tree_text(pod, "spec", "nodeName");
        uint32_t node = cluster_find(&ledger->cluster, key_of(name));
        admitted[node] = ledger->cluster.nodes[node].inventory->ready && (!*pinned || strcmp(pinned, name) == 0) &&
                         node_admits(object, pod);
    }
    return admitted;
}

void verdict_print_reasons(const json_t *misses)
{
    json_t *rows = json_pack("[[ss]]", "NODES", "REASON"), *each;
    size_t i;
    json_array_foreach (tree_get(misses, "reasons"), i, each)
        json_array_append_new(rows, json_pack("[os]", json_sprintf("%lld", json_integer_value(tree_get(each, "nodes"))),
                                              tree_text(each, "reason")));
    terminal_table(rows);
}
