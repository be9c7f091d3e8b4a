#include "api/node/report.h"

#include "api/json/tree.h"
#include "api/pod/pod.h"

static void add_seat(struct inventory *inventory, uint64_t pod_key, const char *uuid)
{
    size_t unit = 0;
    while (unit < inventory->unit_count && strcmp(inventory->units[unit].uuid, uuid) != 0)
        unit++;
    if (!*uuid || unit == inventory->unit_count)
        return;
    for (size_t i = inventory->holding_count; i-- > 0 && inventory->holdings[i].pod_key == pod_key;) {
        if (inventory->holdings[i].unit == (int)unit) {
            inventory->holdings[i].seats++;
            return;
        }
    }
    *APPEND(inventory->holdings, inventory->holding_count) = (struct holding){pod_key, unit, 1};
}

void report_read(const json_t *annotation, struct inventory *inventory)
{
    json_auto_t *report = json_loads(tree_string_or_empty(annotation), 0, NULL);
    json_t *pods = tree_get(report, "pods"), *pod, *uuid;
    inventory->reported = json_integer_value(tree_get(report, "version")) == REPORT_VERSION && json_is_array(pods);
    if (!inventory->reported) {
        inventory_warn(inventory, "Annotation " REPORT_ANNOTATION " cannot be read. Is the agent of this release?");
        return;
    }
    size_t i, j;
    json_array_foreach (pods, i, pod) {
        uint64_t pod_key = pod_name_key(tree_text(pod, "namespace"), tree_text(pod, "name"));
        json_array_foreach (tree_get(pod, "devices"), j, uuid)
            add_seat(inventory, pod_key, tree_string_or_empty(uuid));
    }
}
