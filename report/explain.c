#include "report/explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/json/tree.h"

struct amount_text amount_of_mib(int64_t mib)
{
    struct amount_text amount;
    long long whole = mib / 1024, tenths = mib % 1024 * 10 / 1024;
    if (mib && !whole)
        snprintf(amount.text, sizeof amount.text, "%lldMi", (long long)mib);
    else if (tenths)
        snprintf(amount.text, sizeof amount.text, "%lld.%dGi", whole, (int)tenths);
    else
        snprintf(amount.text, sizeof amount.text, whole ? "%lldGi" : "%lld", whole);
    return amount;
}

json_t *explain_string(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    AUTO_BUFFER quoted = {0};
    buffer_add_quoted(&quoted, text);
    return must(json_loads(quoted.data, JSON_DECODE_ANY, NULL));
}

json_t *explain_text(const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return explain_string(text);
}

struct unit_name name_unit(const struct node *node, size_t position)
{
    const struct unit *unit = &node->inventory->units[position];
    struct unit_name name;
    snprintf(name.text, sizeof name.text, "card %d%s%s", node->inventory->cards[unit->card].index,
             *unit->profile ? " slice " : "", unit->profile);
    return name;
}

static void add_fault(struct buffer *text, const struct node *node, size_t position)
{
    const struct card *card = &node->inventory->cards[node->inventory->units[position].card];
    if (card->health == HEALTH_BAD)
        buffer_printf(text, "; card %d is unhealthy%s%s", card->index, *card->reason ? ": " : "", card->reason);
}

static json_t *describe_seats(const struct node *node, const struct booking_item *item, uint64_t pod_key)
{
    const struct pool *pool = node_pool(node, item->key);
    if (!pool)
        return json_string("an nvidia.com resource that the node does not offer");
    const struct inventory *inventory = node->inventory;
    AUTO_BUFFER held = {0};
    AUTO_BUFFER faults = {0};
    for (size_t i = 0; i < inventory->holding_count; i++) {
        const struct holding *holding = &inventory->holdings[i];
        if (holding->pod_key == pod_key && inventory->units[holding->unit].pool == pool - node->pools) {
            buffer_printf(&held, "%s%s", held.length ? ", " : "", name_unit(node, holding->unit).text);
            add_fault(&faults, node, holding->unit);
        }
    }
    return explain_text("%d of %s (%s)%s", item->seats, inventory->pools[pool - node->pools].resource,
                        held.length ? held.data : "the kubelet picks the device", faults.length ? faults.data : "");
}

static json_t *describe_share(const struct node *node, const struct booking_item *item)
{
    int position = node_unit(node, item->key);
    if (position < 0)
        return json_string("a device that is no longer in the inventory");
    const struct unit *unit = &node->inventory->units[position];
    AUTO_BUFFER part = {0};
    if (!*unit->profile && item->amount.compute < FULL_COMPUTE) {
        buffer_printf(&part, "%s ", amount_of_mib(item->amount.memory_mib).text);
        if (item->amount.compute)
            buffer_printf(&part, "and %d%% compute ", item->amount.compute);
    }
    AUTO_BUFFER fault = {0};
    add_fault(&fault, node, position);
    return explain_text("%sof %s (%s)%s", part.length ? part.data : "all ", name_unit(node, position).text,
                        node->inventory->cards[unit->card].model, fault.length ? fault.data : "");
}

json_t *explain_devices(const struct node *node, const struct booking *booking, uint64_t pod_key)
{
    json_t *devices = json_array();
    for (size_t i = 0; i < booking->item_count; i++) {
        const struct booking_item *item = &booking->items[i];
        json_array_append_new(devices, item->seats ? describe_seats(node, item, pod_key) : describe_share(node, item));
    }
    for (size_t i = 0; i < booking->extra_count; i++) {
        int at = node_extra(node, booking->extras[i].key);
        json_array_append_new(devices, explain_text("%lld of %s", (long long)booking->extras[i].amount,
                                                    at < 0 ? "an nvidia.com resource that the node does not offer"
                                                           : node->inventory->extra_names[at]));
    }
    return devices;
}
