#include "agent/kubelet.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <pod_resources.pb-c.h>
#include <stdlib.h>

#include "api/pod/keys.h"
#include "base/json/tree.h"

enum {
    TIMEOUT_MS = 2000,
    MAX_REPLY_BYTES = 16 * MIB,
    FRAME_HEADER_BYTES = 5, /* gRPC's: whether it is compressed, and the length */
};

static size_t take(char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *buffer = context;
    buffer_add(buffer, bytes, size * count);
    return buffer->length <= MAX_REPLY_BYTES ? size * count : 0;
}

/* `headers` gets the trailers too. Each call has a connection of its own, so a restart of the kubelet needs no care. */
static CURLcode call_list(const char *socket_path, struct buffer *headers, struct buffer *body)
{
    static const char empty_message[FRAME_HEADER_BYTES];
    CURL *curl = must(curl_easy_init());
    struct curl_slist *sent = must(curl_slist_append(NULL, "content-type: application/grpc"));
    sent = must(curl_slist_append(sent, "te: trailers"));
    curl_easy_setopt(curl, CURLOPT_URL, "http://localhost/v1.PodResourcesLister/List");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, sent);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, empty_message);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)sizeof empty_message);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, headers);
    CURLcode code = curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, socket_path);
    if (code == CURLE_OK)
        code = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    curl_slist_free_all(sent);
    return code;
}

static int check_reply(const struct buffer *headers, const struct buffer *body, struct error *err)
{
    const char *status = headers->data ? strstr(headers->data, "\ngrpc-status:") : NULL;
    if (!status)
        return error_set(err, "the reply has no gRPC status");
    long code = strtol(strchr(status, ':') + 1, NULL, 10);
    if (code != 0)
        return error_set(err, "gRPC status %ld", code);
    uint32_t length;
    if (body->length < FRAME_HEADER_BYTES || body->data[0])
        return error_set(err, "the reply is empty or compressed");
    memcpy(&length, body->data + 1, sizeof length);
    return ntohl(length) == body->length - FRAME_HEADER_BYTES ? 0
                                                              : error_set(err, "the reply is not one whole message");
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *sorted_values(json_t *object)
{
    const char **keys = new_array(json_object_size(object) + 1, sizeof *keys);
    json_t *values = json_array();
    size_t count = 0;
    tree_each_member (key, value, object)
        keys[count++] = key;
    qsort(keys, count, sizeof *keys, by_text);
    for (size_t i = 0; i < count; i++)
        json_array_append(values, json_object_get(object, keys[i]));
    free(keys);
    return values;
}

/* NVIDIA's plugin names a replica DEVICE::3, and GKE's DEVICE/vgpu3. */
static void add_seats(json_t *seats, const Kubelet__Devices *devices, const json_t *uuids)
{
    for (size_t i = 0; i < devices->n_ids && after_prefix(devices->resource, NVIDIA_PREFIX); i++) {
        const char *id = devices->ids[i], *replica = strstr(id, "::");
        replica = replica ? replica : strstr(id, "/vgpu");
        json_t *uuid = json_object_getn(uuids, id, replica ? (size_t)(replica - id) : strlen(id));
        if (uuid)
            json_object_set(seats, id, uuid);
    }
}

static void add_pod(json_t *pods, const Kubelet__Pod *pod, const json_t *uuids)
{
    json_auto_t *seats = json_object();
    for (size_t i = 0; i < pod->n_containers; i++)
        for (size_t j = 0; j < pod->containers[i]->n_devices; j++)
            add_seats(seats, pod->containers[i]->devices[j], uuids);
    if (!json_object_size(seats))
        return;
    json_auto_t *entry = json_pack("{s:s, s:s, s:o}", "namespace", pod->namespace_name, "name", pod->name, "devices",
                                   sorted_values(seats));
    kubelet_pods_add(pods, entry);
}

json_t *kubelet_list_pods(const char *socket_path, const json_t *uuids, struct error *err)
{
    AUTO_BUFFER headers = {0};
    AUTO_BUFFER body = {0};
    CURLcode code = call_list(socket_path, &headers, &body);
    if (code != CURLE_OK)
        return error_null(err, "%s", curl_easy_strerror(code));
    if (check_reply(&headers, &body, err) < 0)
        return NULL;
    Kubelet__Listing *listing =
        kubelet__listing__unpack(NULL, body.length - FRAME_HEADER_BYTES, (uint8_t *)body.data + FRAME_HEADER_BYTES);
    if (!listing)
        return error_null(err, "the reply is not a list of pod resources");
    json_t *pods = json_object();
    for (size_t i = 0; i < listing->n_pods; i++)
        add_pod(pods, listing->pods[i], uuids);
    kubelet__listing__free_unpacked(listing, NULL);
    return pods;
}

void kubelet_pods_add(json_t *pods, json_t *entry)
{
    json_auto_t *key = json_sprintf("%s/%s", tree_text(entry, "namespace"), tree_text(entry, "name"));
    json_object_set(pods, json_string_value(key), entry);
}
