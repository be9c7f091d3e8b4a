#include "api/kube/lease.h"

#include <stdlib.h>

#include "api/kube/transport.h"
#include "base/json/tree.h"

enum {
    CALL_MS = 2000,
    MAX_NAMESPACE_LENGTH = 63,
    MAX_NAME_LENGTH = 253,
};

#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

struct kube_lease {
    struct kube_client *client;
    struct kube_connection *connection;
    struct buffer collection_path, path;
    const char *name; /* the end of the path */
    json_t *record;   /* NULL if there is none */
    int64_t held_until_ms;
};

static bool is_name(const char *text, size_t length, size_t most)
{
    return length && length <= most && !strchr("-.", text[0]) && !strchr("-.", text[length - 1]);
}

int kube_lease_check_name(const char *name, struct error *err)
{
    size_t namespace_length = strspn(name, LABEL_CHARACTERS);
    if (is_name(name, namespace_length, MAX_NAMESPACE_LENGTH) && name[namespace_length] == '/') {
        const char *rest = name + namespace_length + 1;
        size_t length = strspn(rest, LABEL_CHARACTERS ".");
        if (is_name(rest, length, MAX_NAME_LENGTH) && !rest[length])
            return 0;
    }
    return error_set(err, "must be NAMESPACE/NAME in lower case, such as kube-system/gpupack, not \"%.100s\"", name);
}

struct kube_lease *kube_lease_open(struct kube_client *client, const char *name)
{
    struct kube_lease *lease = NEW(struct kube_lease);
    lease->client = client;
    lease->connection = kube_connection_create(kube_client_server(client));
    int namespace_length = strcspn(name, "/");
    buffer_printf(&lease->collection_path, "/apis/coordination.k8s.io/v1/namespaces/%.*s/leases", namespace_length,
                  name);
    buffer_printf(&lease->path, "%s%s", lease->collection_path.data, name + namespace_length);
    lease->name = lease->path.data + lease->collection_path.length + 1;
    return lease;
}

void kube_lease_close(struct kube_lease *lease)
{
    if (!lease)
        return;
    kube_connection_destroy(lease->connection);
    buffer_free(&lease->collection_path);
    buffer_free(&lease->path);
    json_decref(lease->record);
    free(lease);
}

const char *kube_lease_holder(const struct kube_lease *lease)
{
    return tree_text(lease->record, "spec", "holderIdentity");
}

bool kube_lease_is_held(const struct kube_lease *lease)
{
    return clock_ms() < lease->held_until_ms;
}

/* Takes over the record. */
static void observe(struct kube_lease *lease, json_t *record)
{
    const json_t *duration_s = tree_get(record ? record : lease->record, "spec", "leaseDurationSeconds");
    int64_t until_ms = clock_ms() + 1000 * MIN(MAX(json_integer_value(duration_s), 0), INT32_MAX);
    /* Deleting a Lease releases nothing: its holder may have renewed it just before. */
    if (!record && kube_lease_is_held(lease) && lease->record)
        lease->held_until_ms = until_ms;
    else if (record && !json_equal(tree_get(record, "spec"), tree_get(lease->record, "spec")))
        lease->held_until_ms = *tree_text(record, "spec", "holderIdentity") ? until_ms : 0;
    json_decref(lease->record);
    lease->record = record;
}

static int call(struct kube_lease *lease, const char *method, const char *path, const json_t *body, struct error *err)
{
    json_t *reply;
    int status =
        kube_call_on(lease->client, lease->connection, &(struct kube_call){method, path, body, CALL_MS}, &reply, err);
    if (!reply && (status != 404 || body))
        return -1;
    if (reply && !*tree_text(reply, "metadata", "resourceVersion")) {
        json_decref(reply);
        return error_set(err, "the reply is not a Lease");
    }
    observe(lease, reply);
    return 0;
}

int kube_lease_read(struct kube_lease *lease, struct error *err)
{
    return call(lease, "GET", lease->path.data, NULL, err);
}

/* The API server insists on six fractional digits. */
static json_t *micro_time(void)
{
    struct timespec now;
    struct tm parts;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    return json_sprintf("%s.%06ldZ", seconds, now.tv_nsec / 1000);
}

int kube_lease_write(struct kube_lease *lease, const char *holder, int duration_s, struct error *err)
{
    const json_t *old = lease->record;
    bool taking = *holder && strcmp(holder, kube_lease_holder(lease)) != 0;
    json_int_t transitions = tree_number(old, "spec", "leaseTransitions") + (taking && old);
    json_auto_t *now = micro_time();
    json_auto_t *metadata = old ? json_incref(tree_get(old, "metadata")) : json_pack("{s:s}", "name", lease->name);
    json_auto_t *body = must(json_pack(
        "{s:s, s:s, s:O, s:{s:s, s:i, s:O?, s:O, s:I}}", "apiVersion", "coordination.k8s.io/v1", "kind", "Lease",
        "metadata", metadata, "spec", "holderIdentity", holder, "leaseDurationSeconds", duration_s, "acquireTime",
        taking ? now : tree_get(old, "spec", "acquireTime"), "renewTime", now, "leaseTransitions", transitions));
    return call(lease, old ? "PUT" : "POST", old ? lease->path.data : lease->collection_path.data, body, err);
}
