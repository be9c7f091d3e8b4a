#include "tests/support/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/kube/client.h"
#include "api/kube/config.h"
#include "base/json/tree.h"

/* Loading makes no call, so the addresses here are only text. */
#define SERVER "server: 'https://api.test'"
#define PEM "-----BEGIN X"
#define PEM_BASE64 "LS0tLS1CRUdJTiBY"
#define EXEC "exec: {apiVersion: client.authentication.k8s.io/v1, "
#define KUBECONFIG(cluster, user)                                                                                      \
    "current-context: here\n"                                                                                          \
    "contexts: [{name: other, context: {cluster: other}}, {name: here, context: {cluster: c, user: u}}]\n"             \
    "clusters: [{name: other, cluster: {}}, {name: c, cluster: {" cluster "}}]\n"                                      \
    "users: [{name: u, user: {" user "}}]\n"

static char folder[] = "/tmp/gpupack-test-XXXXXX";
static const char *const files[] = {"kube/config", "kube/ca.crt", "kube/token"};
static struct kube_config config;
static struct error err;

static void write_file(const char *path, const char *text)
{
    FILE *file = must(fopen(path, "w"));
    fputs(text, file);
    fclose(file);
}

static int amount(const char *text)
{
    kube_config_free(&config);
    write_file("kube/config", text);
    return kube_config_load("kube/config", &config, &err);
}

static const struct row {
    const char *name, *text, *cause;
} refused[] = {
    {"empty file", "", "kubeconfig kube/config: current-context: missing"},
    {"not YAML", "a: [", "line 2"},
    {"unknown context", "current-context: x", "current-context: \"x\" is not among the contexts"},
    {"contexts of the wrong type", "{current-context: x, contexts: {}}", "contexts: must be a list"},
    {"no server", KUBECONFIG("", ""), "cluster \"c\": server: missing"},
    {"other scheme", KUBECONFIG("server: 'ftp://api.test'", ""), "server: must start with https://"},
    {"password in the URL", KUBECONFIG("server: 'https://a:b@api.test'", ""), "server: must have no user"},
    {"bad base64", KUBECONFIG(SERVER ", certificate-authority-data: '%'", ""),
     "certificate-authority-data: not base64"},
    {"not PEM", KUBECONFIG(SERVER ", certificate-authority: token", ""), "certificate-authority: holds no PEM"},
    {"missing file", KUBECONFIG(SERVER, "tokenFile: gone"), "user \"u\": tokenFile: kube/gone: No such file"},
    {"quoted boolean", KUBECONFIG(SERVER ", insecure-skip-tls-verify: 'false'", ""), "must be true or false"},
    {"authority that would go unused",
     KUBECONFIG(SERVER ", insecure-skip-tls-verify: true, certificate-authority: ca.crt", ""),
     "cannot be set together"},
    {"certificate with no key", KUBECONFIG(SERVER, "client-certificate: ca.crt"), "give both or neither"},
    {"token of the wrong type", KUBECONFIG(SERVER, "token: [a]"), "token: must be text"},
    {"auth provider", KUBECONFIG(SERVER, "auth-provider: {name: oidc}"), "auth-provider: not supported"},
    {"password", KUBECONFIG(SERVER, "username: a, password: b"), "username: not supported"},
    {"impersonation", KUBECONFIG(SERVER, "token: t, as-groups: [g]"), "as-groups: not supported"},
    {"old plugin protocol", KUBECONFIG(SERVER, "exec: {command: c, apiVersion: v1alpha1}"),
     "exec: apiVersion: must be"},
    {"interactive plugin", KUBECONFIG(SERVER, EXEC "command: c, interactiveMode: Always}"), "no terminal"},
    {"plugin argument", KUBECONFIG(SERVER, EXEC "command: c, args: [a, {}]}"), "exec: args[1]: must be text"},
    {"plugin variable", KUBECONFIG(SERVER, EXEC "command: c, env: [{value: v}]}"), "exec: env[0]: name: missing"},
};

static void test_refused(void **state)
{
    const struct row *row = *state;
    assert_int_equal(amount(row->text), -1);
    assert_contains(err.text, row->cause);
}

TEST(paths_are_relative_to_the_file_and_data_wins)
{
    assert_int_equal(amount(KUBECONFIG(SERVER ", certificate-authority: gone, certificate-authority-data: " PEM_BASE64,
                                       "tokenFile: token, client-certificate: ca.crt, client-key-data: " PEM_BASE64)),
                     0);
    assert_string_equal(config.authority.text, PEM);
    assert_null(config.authority.path);
    assert_string_equal(config.certificate.path, "kube/ca.crt");
    assert_string_equal(config.token_path, "kube/token");
}

TEST(tls_server_name_goes_in_the_url)
{
    assert_int_equal(amount(KUBECONFIG("server: 'https://[2001:db8::1]/prefix/', tls-server-name: api.test", "")), 0);
    assert_string_equal(config.url, "https://api.test/prefix");
    assert_string_equal(config.real_host, "[2001:db8::1]:443");
}

TEST(only_a_remote_server_follows_the_environments_proxy)
{
    assert_int_equal(amount(KUBECONFIG(SERVER, "")), 0);
    assert_null(config.proxy_url);
    assert_int_equal(amount(KUBECONFIG("server: 'https://127.0.0.1:6443'", "")), 0);
    assert_string_equal(config.proxy_url, "");
}

TEST(plain_http_gets_no_credentials)
{
    assert_int_equal(amount(KUBECONFIG("server: 'http://api.test'", "token: secret")), 0);
    assert_null(config.token);
}

TEST(plugin_is_told_of_the_cluster)
{
    assert_int_equal(amount(KUBECONFIG(SERVER ", certificate-authority: ca.crt, extensions: "
                                              "[{name: client.authentication.k8s.io/exec, extension: {a: 1}}]",
                                       EXEC "command: bin/login, args: [--port, 80], provideClusterInfo: true}")),
                     0);
    AUTO_BUFFER arguments = {0};
    tree_write(config.plugin.arguments, &arguments);
    assert_string_equal(arguments.data, "[\"kube/bin/login\",\"--port\",\"80\"]");
    assert_contains(tree_text(config.plugin.environment, "KUBERNETES_EXEC_INFO"),
                    "\"cluster\":{\"server\":\"https://api.test\",\"config\":{\"a\":1},"
                    "\"certificate-authority-data\":\"" PEM_BASE64 "\"}");
}

TEST(in_cluster_address_may_be_ipv6)
{
    kube_config_free(&config);
    unsetenv("KUBERNETES_SERVICE_HOST");
    setenv("KUBERNETES_SERVICE_PORT", "6443", true);
    setenv("GPUPACK_SERVICE_ACCOUNT_DIR", "kube", true);
    assert_int_equal(kube_config_load(NULL, &config, &err), -1);
    assert_contains(err.text, "pass --kubeconfig");
    setenv("KUBERNETES_SERVICE_HOST", "2001:db8::1", true);
    assert_int_equal(kube_config_load(NULL, &config, &err), 0);
    assert_string_equal(config.url, "https://[2001:db8::1]:6443");
    assert_string_equal(config.token_path, "kube/token");
}

TEST(names_cannot_leave_their_place_in_a_path)
{
    char *path = kube_pod_path("a/b", "c?d#%", "/binding");
    assert_string_equal(path, "/api/v1/namespaces/a%2Fb/pods/c%3Fd%23%25/binding");
    free(path);
}

int main(void)
{
    if (!mkdtemp(folder) || chdir(folder) < 0 || mkdir("kube", 0700) < 0)
        return 1;
    write_file("kube/ca.crt", PEM);
    write_file("kube/token", "secret");
    const struct CMUnitTest accepted[] = {
        cmocka_unit_test(paths_are_relative_to_the_file_and_data_wins),
        cmocka_unit_test(tls_server_name_goes_in_the_url),
        cmocka_unit_test(only_a_remote_server_follows_the_environments_proxy),
        cmocka_unit_test(plain_http_gets_no_credentials),
        cmocka_unit_test(plugin_is_told_of_the_cluster),
        cmocka_unit_test(in_cluster_address_may_be_ipv6),
        cmocka_unit_test(names_cannot_leave_their_place_in_a_path),
    };
    int failed = RUN_ROWS(refused, test_refused) + cmocka_run_group_tests(accepted, NULL, NULL);
    kube_config_free(&config);
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        unlink(files[i]);
    rmdir("kube");
    rmdir(folder);
    return failed;
}
