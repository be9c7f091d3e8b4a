#include "extender/delivery/files.h"

#include <stdio.h>
#include <unistd.h>

#include "api/pod/limiter.h"
#include "base/base64.h"
#include "base/json/tree.h"

enum {
    MAX_FILE_BYTES = 250 << 10 /* four of them fit in a ConfigMap */
};

static const char *const architectures[] = {"amd64", "arm64"};

static int add_file(json_t *files, const char *folder, const char *key, const char *architecture, struct error *err)
{
    AUTO_BUFFER path = {0};
    AUTO_BUFFER content = {0};
    buffer_printf(&path, "%s/%s%s", folder, key, architecture);
    if (access(path.data, F_OK) < 0)
        return 0;
    if (buffer_add_file(&content, path.data, MAX_FILE_BYTES, err) < 0)
        return -1;
    return json_object_set_new(files, strrchr(path.data, '/') + 1, base64_encode_bytes(content.data, content.length));
}

json_t *delivery_files_read(const char *folder, struct error *err)
{
    json_auto_t *files = json_pack("{s:o}", PRELOAD_KEY, base64_encode(LIBRARY_PATH "\n"));
    bool covers_any = false;
    for (size_t i = 0; i < ARRAY_LEN(architectures); i++) {
        if (add_file(files, folder, LIBRARY_KEY, architectures[i], err) < 0 ||
            add_file(files, folder, CHECK_KEY, architectures[i], err) < 0)
            return NULL;
        covers_any |= delivery_files_cover(files, architectures[i]);
    }
    if (!covers_any)
        return error_null(err,
                          "--limiter-dir: %s lacks " LIBRARY_KEY "ARCHITECTURE and " CHECK_KEY
                          "ARCHITECTURE; gpupack installs them in lib/gpupack",
                          folder);
    return json_incref(files);
}

bool delivery_files_cover(const json_t *files, const char *architecture)
{
    char library[96], check[96];
    snprintf(library, sizeof library, LIBRARY_KEY "%s", architecture);
    snprintf(check, sizeof check, CHECK_KEY "%s", architecture);
    return json_object_get(files, library) && json_object_get(files, check);
}

bool delivery_files_are_in(const json_t *files, const json_t *config_map)
{
    tree_each_member (key, content, files)
        if (!json_equal(content, tree_get(config_map, "binaryData", key)))
            return false;
    return true;
}
