/* extender/delivery/delivery.h: keeps the limiter's ConfigMap in each namespace that has a pod which mounts it.
 * The watches say where it is needed and where it is right, and delivery_step() writes it wherever the two differ.
 * It has a lock of its own, under which nothing is taken. The delivery is NULL without --limiter-dir. */
#pragma once
#include "extender/service.h"

struct delivery *delivery_create(const char *folder, struct error *err);
void delivery_destroy(struct delivery *delivery);

/* A thread, like those of service.h. */
void *sync_config_maps(void *service);

/* From the other watches. */
void delivery_node_seen(struct delivery *delivery, const json_t *node);
void delivery_node_gone(struct delivery *delivery, const json_t *node);
void delivery_pods_listing(struct delivery *delivery);
void delivery_pod_seen(struct delivery *delivery, const json_t *pod);
void delivery_pod_gone(struct delivery *delivery, const json_t *pod);

/* Fails if the ConfigMap is known not to be had in that namespace. It never waits. */
int delivery_check(struct delivery *delivery, const char *namespace, struct error *err);
/* Waits until the namespace has the ConfigMap, and gives the node's architecture, which the caller owns; or NULL.
 * Makes no API call. */
json_t *delivery_await(struct service *service, const char *namespace, const char *node, int64_t deadline_ms,
                       struct error *err);
