#include "agent/faults.h"

#include <stdlib.h>
#include <strings.h>

#include "base/json/tree.h"
#include "base/log.h"

/* Whether the variable's list has the Xid. "all" and "xids" stand for EVERY_XID, and other words are passed over. */
static bool lists(const char *variable, unsigned long long xid)
{
    for (const char *item = getenv(variable); item && *item; item += *item == ',') {
        const char *word = item + strspn(item, " \t\r\n");
        size_t length = strcspn(word, ", \t\r\n");
        item += strcspn(item, ",");
        if (!length || word + length + strspn(word + length, " \t\r\n") != item)
            continue;
        bool every =
            (length == 3 && strncasecmp(word, "all", 3) == 0) || (length == 4 && strncasecmp(word, "xids", 4) == 0);
        if (every ? xid == EVERY_XID : strspn(word, "0123456789") == length && strtoull(word, NULL, 10) == xid)
            return true;
    }
    return false;
}

static bool covers(const char *variable, unsigned long long xid)
{
    return lists(variable, xid) || lists(variable, EVERY_XID);
}

bool xid_is_ignored(unsigned long long xid)
{
    bool the_applications_fault = xid == 13 || xid == 31 || xid == 43 || xid == 45 || xid == 68 || xid == 109;
    return !covers("DP_ENABLE_HEALTHCHECKS", xid) && (the_applications_fault || covers("DP_DISABLE_HEALTHCHECKS", xid));
}

static unsigned long long xid_of(const json_t *reason)
{
    const char *number = after_prefix(tree_string_or_empty(reason), "Xid ");
    return number ? strtoull(number, NULL, 10) : EVERY_XID;
}

static bool add_reason(json_t *faults, const char *uuid, const char *reason)
{
    if (!tree_get(faults, uuid))
        json_object_set_new(faults, uuid, json_array());
    tree_each_item (known, tree_get(faults, uuid))
        if (strcmp(tree_string_or_empty(known), reason) == 0)
            return false;
    return json_array_append_new(tree_get(faults, uuid), json_string(reason)) == 0;
}

void faults_add(json_t *faults, const char *uuid, const char *reason)
{
    if (add_reason(faults, uuid, reason))
        log_warn("card failed", "uuid", uuid, "reason", reason);
}

const char *faults_reason(const json_t *faults, const char *uuid)
{
    return json_string_value(json_array_get(tree_get(faults, uuid), 0));
}

/* Damaged memory stays in use until the card itself is reset. */
static bool outlives_the_driver(unsigned long long xid)
{
    return xid == 48 || xid == 63 || xid == 64 || xid == 95 || xid == 140;
}

void faults_end_with_driver(json_t *faults)
{
    tree_each_member (uuid, reasons, faults) {
        for (size_t i = json_array_size(reasons); i-- > 0;) {
            const json_t *reason = json_array_get(reasons, i);
            if (outlives_the_driver(xid_of(reason)))
                continue;
            log_info("a fault ended with the old driver", "uuid", uuid, "reason", tree_string_or_empty(reason));
            json_array_remove(reasons, i);
        }
    }
}

static void read_reason(json_t *faults, const char *uuid, const json_t *reason)
{
    if (xid_is_ignored(xid_of(reason)))
        log_info("a fault ended, since it is ignored", "uuid", uuid, "reason", tree_string_or_empty(reason));
    else
        add_reason(faults, uuid, tree_string_or_empty(reason));
}

void faults_read(json_t *faults, const json_t *document)
{
    tree_each_member (uuid, first, tree_get(document, "faults")) {
        read_reason(faults, uuid, first);
        tree_each_item (later, tree_get(document, "laterFaults", uuid))
            read_reason(faults, uuid, later);
    }
}

/* The later reasons are kept because the first may end before them. */
void faults_write(const json_t *faults, json_t *document)
{
    json_auto_t *first = json_object(), *later = json_object();
    tree_each_member (uuid, reasons, faults) {
        json_auto_t *rest = json_copy(reasons);
        if (json_array_remove(rest, 0) == 0)
            json_object_set(first, uuid, json_array_get(reasons, 0));
        if (json_array_size(rest))
            json_object_set(later, uuid, rest);
    }
    if (json_object_size(first))
        json_object_set(document, "faults", first);
    if (json_object_size(later))
        json_object_set(document, "laterFaults", later);
}
