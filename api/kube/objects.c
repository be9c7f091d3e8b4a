#include "api/kube/objects.h"

#include "base/json/tree.h"
#include "base/json/yaml.h"

#define MAX_FILE_BYTES ((size_t)2 << 30)

static bool is_unread(struct span key)
{
    static const char *const unread[] = {"managedFields", "containerStatuses", "initContainerStatuses", "images"};
    for (size_t i = 0; i < ARRAY_LEN(unread); i++)
        if (key.length == strlen(unread[i]) + 2 && span_is(key, unread[i]))
            return true;
    return false;
}

json_t *object_parse(struct span text, struct error *err)
{
    AUTO_BUFFER lean = {0};
    buffer_reserve(&lean, text.length);
    struct scan scan = scan_of(text);
    const char *copied = scan.start;
    struct span key;
    for (bool inside = scan_enter(&scan, '{'); inside && scan_member(&scan, &key);) {
        if (!span_is(key, "metadata") && !span_is(key, "status")) {
            scan_value(&scan);
            continue;
        }
        for (bool within = scan_enter(&scan, '{'); within && scan_member(&scan, &key);) {
            struct span value = scan_value(&scan);
            if (value.length && is_unread(key)) {
                buffer_add(&lean, copied, value.start - copied);
                buffer_add_text(&lean, "null");
                copied = value.start + value.length;
            }
        }
    }
    buffer_add(&lean, copied, text.start + text.length - copied);
    return span_parse((struct span){lean.data, lean.length}, err);
}

struct reader {
    object_visitor *visit;
    void *context;
    size_t count;
};

static int read_tree(struct reader *reader, const json_t *tree, const char *implied_kind, struct error *err)
{
    const char *kind = tree_get(tree, "kind") ? tree_text(tree, "kind") : implied_kind;
    const json_t *items = json_is_array(tree) ? tree : json_object_get(tree, "items");
    if (!items) {
        reader->count++;
        if (!*kind)
            return error_set(err, "object %zu has no kind; the file should hold Kubernetes objects", reader->count);
        return reader->visit(reader->context, kind, tree, err) < 0
                   ? error_wrap(err, "object %zu (%.63s)", reader->count, kind)
                   : 0;
    }
    if (!json_is_array(items) && !json_is_null(items))
        return error_set(err, "items must be a list");
    /* The items of a NodeList, as the API server sends it, have no kind of their own. */
    const char *suffix = strstr(kind, "List"), *inner = strndupa(kind, suffix ? MIN(suffix - kind, 63) : 0);
    tree_each_item (item, items)
        if (read_tree(reader, item, inner, err) < 0)
            return -1;
    return 0;
}

/* The text of the items, if the whole is a JSON List. That form is the one that gets large. */
static struct span find_json_items(struct span text)
{
    struct scan scan = scan_of(text);
    struct span key, items = {0}, none = {0};
    bool is_list = false;
    for (bool inside = scan_enter(&scan, '{'); inside && scan_member(&scan, &key);) {
        struct span value = scan_value(&scan);
        if (span_is(key, "items") && value.length && *value.start == '[')
            items = value;
        is_list |= span_is(key, "kind") && value.length && *value.start == '"' && span_is(value, "List");
    }
    struct error unused;
    return scan_finish(&scan, &unused) == 0 && is_list ? items : none;
}

static int read_text(struct reader *reader, struct span text, struct error *err)
{
    struct span items = find_json_items(text);
    if (!items.length) {
        json_auto_t *documents = yaml_parse(text, err);
        if (documents && !json_array_size(documents))
            return error_set(err, "the file is empty");
        return documents ? read_tree(reader, documents, "", err) : -1;
    }
    struct scan scan = scan_of(items);
    for (scan_enter(&scan, '['); scan_element(&scan);) {
        json_auto_t *tree = object_parse(scan_value(&scan), err);
        if (!tree)
            return error_wrap(err, "object %zu", reader->count + 1);
        if (read_tree(reader, tree, "", err) < 0)
            return -1;
    }
    return 0;
}

int objects_read(const char *path, object_visitor *visit, void *context, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (buffer_add_file(&text, path, MAX_FILE_BYTES, err) < 0)
        return -1;
    struct reader reader = {.visit = visit, .context = context};
    return read_text(&reader, (struct span){text.data, text.length}, err) < 0 ? error_wrap(err, "%s", path) : 0;
}
