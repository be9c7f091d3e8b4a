/* YAML, then the same text as a kubeconfig. Loading one runs no plugin; one that names another file is left out. */
#include "api/kube/config.h"
#include "base/json/yaml.h"
#include "tests/fuzz/fuzz.h"

static bool names_a_file(const json_t *documents)
{
    AUTO_BUFFER text = {0};
    tree_write(documents, &text);
    return strstr(text.data, "\"certificate-authority\"") || strstr(text.data, "\"client-certificate\"") ||
           strstr(text.data, "\"client-key\"") || strstr(text.data, "\"tokenFile\"");
}

static void fuzz(struct span input)
{
    struct error err;
    json_auto_t *documents = yaml_parse(input, &err);
    if (!documents || memchr(input.start, '\0', input.length) || names_a_file(documents))
        return;
    AUTO_MEMORY_FILE file = {0};
    open_input(&file, input);
    struct kube_config config;
    if (kube_config_load(file.path, &config, &err) < 0)
        return;
    assert(after_prefix(config.url, "https:") || (!config.token && !config.key.text && !config.plugin.command));
    kube_config_free(&config);
}
