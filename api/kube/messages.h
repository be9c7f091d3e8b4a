/* api/kube/messages.h: the envelopes that objects arrive in: pages of a list, and events of a watch.
 * The readers may rewrite their input in place. Spans point into it. */
#pragma once
#include "base/buffer.h"
#include "base/json/scan.h"

struct kube_page {
    struct span *items;
    size_t item_count;
    json_t *metadata; /* has a resourceVersion */
};

/* Start with a zeroed page, and free it whatever the result. */
int kube_page_read(struct buffer *text, struct kube_page *page, struct error *err);
void kube_page_free(struct kube_page *page);

struct kube_event {
    struct span type, object;
    struct span version; /* the object's resourceVersion, quoted; empty if it has none */
};

int kube_event_read(struct buffer *line, struct kube_event *event, struct error *err);
