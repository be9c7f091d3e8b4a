#include "api/kube/messages.h"

#include <stdlib.h>

#include "base/json/tree.h"

/* Anyone who may write a pod can nest its managedFields deeper than the scanner goes, which must not stop the list or
 * the watch for everyone. Nothing that we read lies so deep, so such values are emptied. Tells whether there were any.
 */
static bool empty_deep_values(struct buffer *text)
{
    const long deepest_kept = SCAN_MAX_DEPTH / 2;
    bool quoted = false, escaped = false, emptied = false;
    long depth = 0;
    for (size_t i = 0; i < text->length; i++) {
        char byte = text->data[i];
        if (!quoted && (byte == '}' || byte == ']'))
            depth--;
        if (depth >= deepest_kept) {
            text->data[i] = ' ';
            emptied = true;
        }
        if (!quoted && (byte == '{' || byte == '['))
            depth++;
        quoted ^= byte == '"' && !escaped;
        escaped = byte == '\\' && !escaped;
    }
    return emptied;
}

static int scan_page(const struct buffer *text, struct kube_page *page, struct span *metadata, struct error *err)
{
    struct scan scan = scan_of((struct span){text->data, text->length});
    struct span key;
    bool has_items = false;
    page->item_count = 0;
    for (bool inside = scan_enter(&scan, '{'); inside && scan_member(&scan, &key);) {
        if (span_is(key, "items")) {
            has_items = true;
            for (bool listed = scan_enter(&scan, '['); listed && scan_element(&scan);)
                *APPEND(page->items, page->item_count) = scan_value(&scan);
        } else if (span_is(key, "metadata")) {
            *metadata = scan_value(&scan);
        } else {
            scan_value(&scan);
        }
    }
    if (scan_finish(&scan, err) < 0)
        return -1;
    return has_items ? 0 : error_set(err, "items: missing");
}

int kube_page_read(struct buffer *text, struct kube_page *page, struct error *err)
{
    struct span metadata = {0};
    if (scan_page(text, page, &metadata, err) < 0 &&
        (!empty_deep_values(text) || scan_page(text, page, &metadata, err) < 0))
        return error_wrap(err, "malformed list");
    page->metadata = span_parse(metadata, err);
    if (!*tree_text(page->metadata, "resourceVersion"))
        return error_set(err, "malformed list: metadata.resourceVersion: missing");
    return 0;
}

void kube_page_free(struct kube_page *page)
{
    free(page->items);
    json_decref(page->metadata);
}

static int scan_event(const struct buffer *line, struct kube_event *event, struct error *err)
{
    struct scan scan = scan_of((struct span){line->data, line->length});
    struct span key;
    *event = (struct kube_event){0};
    for (bool inside = scan_enter(&scan, '{'); inside && scan_member(&scan, &key);) {
        if (span_is(key, "type"))
            event->type = scan_string(&scan);
        else if (span_is(key, "object"))
            event->object = scan_value(&scan);
        else
            scan_value(&scan);
    }
    return scan_finish(&scan, err);
}

int kube_event_read(struct buffer *line, struct kube_event *event, struct error *err)
{
    if (scan_event(line, event, err) < 0 && (!empty_deep_values(line) || scan_event(line, event, err) < 0))
        return error_wrap(err, "malformed event");
    struct scan object = scan_of(event->object);
    if (scan_find(&object, "metadata") && scan_find(&object, "resourceVersion"))
        event->version = scan_string(&object);
    return 0;
}
