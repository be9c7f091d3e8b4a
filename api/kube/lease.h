/* api/kube/lease.h: one Lease, as seen from here. For one thread at a time. */
#pragma once
#include "api/kube/client.h"

struct kube_lease;

/* Fails unless the text is NAMESPACE/NAME. */
int kube_lease_check_name(const char *name, struct error *err);
/* Takes a checked name, and makes no call. It has a connection of its own, so that it waits behind no other call. */
struct kube_lease *kube_lease_open(struct kube_client *client, const char *name);
void kube_lease_close(struct kube_lease *lease); /* accepts NULL */

/* A Lease that does not exist is read without error. */
int kube_lease_read(struct kube_lease *lease, struct error *err);
/* The holder in the last record, expired or not; "" for none. Borrowed until the next read or write. */
const char *kube_lease_holder(const struct kube_lease *lease);
/* Whether a holder may still count on it. Clocks differ, so this runs from when the record was last seen to change. */
bool kube_lease_is_held(const struct kube_lease *lease);
/* Takes it, renews it or, for the holder "", releases it. Fails if it has changed since it was read. */
int kube_lease_write(struct kube_lease *lease, const char *holder, int duration_s, struct error *err);
