#include "bench/driver.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/json/tree.h"

struct peer driver_serve(char *program, const struct fleet *fleet, bool shortlist)
{
    char path[32];
    int file = memfd_create("cluster", 0);
    if (file < 0 || write(file, fleet->saved.data, fleet->saved.length) != (ssize_t)fleet->saved.length)
        err(EXIT_FAILURE, "saving the cluster");
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct peer peer = peer_start((char *[]){program, "serve", "--listen", "127.0.0.1:0", "--cluster", path,
                                             shortlist ? "--shortlist" : NULL, NULL});
    close(file);
    return peer;
}

struct driver driver_create(struct fleet *fleet, bool whole_nodes)
{
    struct driver driver = {.fleet = fleet, .whole_nodes = whole_nodes};
    driver.each = new_array(fleet->node_count, sizeof *driver.each);
    for (size_t i = 0; i < fleet->node_count; i++) {
        json_auto_t *node = whole_nodes ? fleet_node(fleet, i) : json_string(fleet_node_name(i).text);
        tree_write(node, &driver.each[i]);
    }
    return driver;
}

void driver_destroy(struct driver *driver)
{
    for (size_t i = 0; i < driver->fleet->node_count; i++)
        buffer_free(&driver->each[i]);
    free(driver->each);
    buffer_free(&driver->offer);
}

size_t driver_next_pod(struct driver *driver)
{
    struct fleet *fleet = driver->fleet;
    struct buffer *offer = &driver->offer;
    json_auto_t *pod = fleet_pod(fleet, fleet->pods_made);
    offer->length = 0;
    buffer_add_text(offer, "{\"Pod\":");
    tree_write(pod, offer);
    buffer_add_text(offer, driver->whole_nodes ? ",\"Nodes\":{\"items\":[" : ",\"Nodes\":null,\"NodeNames\":[");
    for (size_t left = fleet->node_count; left > 0; left--) {
        size_t at = fleet_random(fleet, left);
        struct buffer picked = driver->each[at];
        driver->each[at] = driver->each[left - 1];
        driver->each[left - 1] = picked;
        buffer_add(offer, picked.data, picked.length);
        buffer_add_text(offer, left > 1 ? "," : driver->whole_nodes ? "]},\"NodeNames\":null}" : "]}");
    }
    return fleet->pods_made++;
}

static struct span member(struct span object, const char *name)
{
    struct scan scan = scan_of(object);
    if (scan_find(&scan, name))
        return scan_value(&scan);
    errx(EXIT_FAILURE, "no %s in %.*s", name, (int)MIN(object.length, 500), object.start);
}

struct label driver_decide(struct driver *driver, struct peer *peer)
{
    struct label winner = {""};
    const char *field = driver->whole_nodes ? "Nodes" : "NodeNames";
    int64_t before_ns = peer->busy_ns;
    struct span passed = member(peer_call(peer, "POST", "/filter", &driver->offer), field);
    driver->filter_ns = peer->busy_ns - before_ns;
    if (passed.length <= strlen("{\"items\":[]}"))
        return winner;
    /* Like kube-scheduler, it asks for no scores if one node is left. */
    if (!driver->whole_nodes && !memchr(passed.start, ',', passed.length)) {
        snprintf(winner.text, sizeof winner.text, "%.*s", (int)passed.length - 4, passed.start + 2);
        return winner;
    }
    struct span pod = member((struct span){driver->offer.data, driver->offer.length}, "Pod");
    AUTO_BUFFER body = {0};
    buffer_printf(&body, "{\"Pod\":%.*s,\"%s\":", (int)pod.length, pod.start, field);
    buffer_add(&body, passed.start, passed.length);
    buffer_add_text(&body, "}");
    struct error err;
    json_auto_t *scores = span_parse(peer_call(peer, "POST", "/prioritize", &body), &err);
    snprintf(winner.text, sizeof winner.text, "%s", tree_text(json_array_get(scores, 0), "Host"));
    return winner;
}

void driver_bind(struct driver *driver, struct peer *peer, size_t pod, struct label node)
{
    AUTO_BUFFER body = {0};
    AUTO_BUFFER path = {0};
    struct label name = fleet_pod_name(pod);
    buffer_printf(&body, "{\"PodName\":\"%s\",\"PodNamespace\":\"bench\",\"PodUID\":\"%s\",\"Node\":\"%s\"}", name.text,
                  name.text, node.text);
    struct span refusal = member(peer_call(peer, "POST", "/bind", &body), "Error");
    if (!span_is(refusal, ""))
        errx(EXIT_FAILURE, "bind refused: %.*s", (int)refusal.length, refusal.start);
    *APPEND(driver->fleet->running, driver->fleet->running_count) = pod;
    buffer_printf(&path, "/pods/%s", fleet_pod_name(fleet_pick_leaver(driver->fleet)).text);
    peer_call(peer, "DELETE", path.data, &(struct buffer){0});
}
