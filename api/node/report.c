#include "api/node/report.h"

#include "api/pod/pod.h"
#include "base/json/tree.h"

static int find_unit(const struct inventory *inventory, const char *uuid)
{
    for (size_t unit = 0; *uuid && unit < inventory->unit_count; unit++)
        if (strcmp(inventory->units[unit].uuid, uuid) == 0)
            return unit;
    return -1;
}

static void add_uses(struct inventory *inventory, uint64_t pod_key, json_t *devices)
{
    tree_each_member (uuid, used, devices) {
        int unit = find_unit(inventory, uuid);
        json_int_t used_mib = json_integer_value(used);
        if (unit >= 0 && used_mib > 0 && used_mib <= MAX_DEVICE_MIB)
            *APPEND(inventory->uses, inventory->use_count) = (struct memory_use){pod_key, unit, used_mib};
    }
}

static void add_seat(struct inventory *inventory, uint64_t pod_key, const char *uuid)
{
    int unit = find_unit(inventory, uuid);
    if (unit < 0)
        return;
    for (size_t i = inventory->holding_count; i-- > 0 && inventory->holdings[i].pod_key == pod_key;) {
        if (inventory->holdings[i].unit == unit) {
            inventory->holdings[i].seats++;
            return;
        }
    }
    *APPEND(inventory->holdings, inventory->holding_count) = (struct holding){pod_key, unit, 1};
}

void report_read(const json_t *annotation, struct inventory *inventory)
{
    json_auto_t *report = json_loads(tree_string_or_empty(annotation), 0, NULL);
    json_t *pods = tree_get(report, "pods");
    inventory->reported = tree_number(report, "version") == REPORT_VERSION && json_is_array(pods);
    if (!inventory->reported) {
        inventory_warn(inventory, "Annotation " REPORT_ANNOTATION " cannot be read. Is the agent of this release?");
        return;
    }
    tree_each_item (pod, pods) {
        uint64_t pod_key = pod_name_key(tree_text(pod, "namespace"), tree_text(pod, "name"));
        tree_each_item (uuid, tree_get(pod, "devices"))
            add_seat(inventory, pod_key, tree_string_or_empty(uuid));
    }
    inventory->measured_key = key_of(tree_text(report, "measured"));
    tree_each_member (uid, pod, tree_get(report, "usage"))
        add_uses(inventory, key_of(uid), pod);
}
