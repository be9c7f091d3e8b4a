#include "api/kube/plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/kube/memory_file.h"
#include "base/json/scan.h"
#include "base/json/tree.h"

enum {
    TIME_LIMIT_MS = 30000,
    CHECK_EVERY_MS = 10,
};

/* Borrows the strings of a JSON array, as an argv. The caller frees the array alone. */
static char **string_vector(const json_t *strings)
{
    char **vector = new_array(json_array_size(strings) + 1, sizeof *vector);
    for (size_t i = 0; i < json_array_size(strings); i++)
        vector[i] = (char *)json_string_value(json_array_get(strings, i));
    return vector;
}

/* Our own environment with the plugin's settings laid over it, as NAME=value strings. */
static json_t *environment_of(const struct kube_plugin *plugin)
{
    json_t *variables = must(json_array());
    for (char **inherited = environ; *inherited; inherited++)
        if (!json_object_getn(plugin->environment, *inherited, strcspn(*inherited, "=")))
            json_array_append_new(variables, json_string_nocheck(*inherited));
    tree_each_member (name, value, plugin->environment)
        json_array_append_new(variables, json_sprintf("%s=%s", name, json_string_value(value)));
    return variables;
}

/* Our threads block some signals and ignore others, which a child would inherit. It gets a process group of its own,
 * so that its children can be ended with it. */
static void make_clean_attributes(posix_spawnattr_t *attributes)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(attributes);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
}

static int spawn(const struct kube_plugin *plugin, int output_fd, int complaint_fd, pid_t *child, struct error *err)
{
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t files;
    make_clean_attributes(&attributes);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, complaint_fd, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    json_auto_t *variables = environment_of(plugin);
    char **argv = string_vector(plugin->arguments), **envp = string_vector(variables);
    int cause = posix_spawnp(child, plugin->command, &files, &attributes, argv, envp);
    free(argv);
    free(envp);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    if (cause == ENOENT && plugin->install_hint)
        return error_set(err, "%s: %s", strerror(cause), plugin->install_hint);
    return cause ? error_set(err, "%s", strerror(cause)) : 0;
}

static off_t bytes_written(const struct memory_file *file)
{
    return lseek(file->fd, 0, SEEK_CUR);
}

static int run(const struct kube_plugin *plugin, const struct stop *stop, struct buffer *printed, struct error *err)
{
    AUTO_MEMORY_FILE output = {0}, complaint = {0};
    pid_t child, ended;
    if (memory_file_open(&output, "", err) < 0 || memory_file_open(&complaint, "", err) < 0 ||
        spawn(plugin, output.fd, complaint.fd, &child, err) < 0)
        return -1;
    int64_t deadline_ms = clock_ms() + TIME_LIMIT_MS;
    int status = 0;
    while ((ended = waitpid(child, &status, WNOHANG)) == 0) {
        const char *cause = !stop_sleep(stop, CHECK_EVERY_MS) ? STOPPING
                            : clock_ms() > deadline_ms        ? "still running after 30 s"
                            : bytes_written(&output) + bytes_written(&complaint) > KUBE_MAX_CREDENTIAL_BYTES
                                ? "printed more than 1 MiB"
                                : NULL;
        if (cause) {
            kill(-child, SIGKILL);
            waitpid(child, NULL, 0);
            return error_set(err, "%s", cause);
        }
    }
    bool failed = ended == child && status != 0;
    if (buffer_add_file(printed, failed ? complaint.path : output.path, KUBE_MAX_CREDENTIAL_BYTES, err) < 0)
        return error_wrap(err, "its output");
    if (failed && WIFSIGNALED(status))
        return error_set(err, "ended by signal %d", WTERMSIG(status));
    return failed ? error_set(err, "exit status %d: %s", WEXITSTATUS(status), printed->data) : 0;
}

/* Reads an RFC 3339 time, to the second. */
static int read_expiry(const char *text, int64_t *expires_ms, struct error *err)
{
    struct tm fields = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
    rest = rest ? strptime(rest + strspn(rest, ".0123456789"), "%z", &fields) : NULL;
    if (!rest || *rest)
        return error_set(err, "status.expirationTimestamp: not an RFC 3339 time");
    long offset_s = fields.tm_gmtoff;
    *expires_ms = clock_ms() + (timegm(&fields) - offset_s - time(NULL)) * 1000;
    return 0;
}

static int check_credential(const struct kube_plugin *plugin, const json_t *credential, int64_t *expires_ms,
                            struct error *err)
{
    if (!tree_is(credential, "kind", "ExecCredential") || !tree_is(credential, "apiVersion", plugin->api_version))
        return error_set(err, "did not print an ExecCredential of %s", plugin->api_version);
    const json_t *status = tree_get(credential, "status");
    bool certificate = *tree_text(status, "clientCertificateData"), key = *tree_text(status, "clientKeyData");
    if (certificate != key || (!certificate && !*tree_text(status, "token")))
        return error_set(err, "status: needs a token, or both clientCertificateData and clientKeyData");
    *expires_ms = INT64_MAX;
    const json_t *expiry = tree_get(status, "expirationTimestamp");
    return expiry ? read_expiry(tree_string_or_empty(expiry), expires_ms, err) : 0;
}

json_t *kube_plugin_run(const struct kube_plugin *plugin, const struct stop *stop, int64_t *expires_ms,
                        struct error *err)
{
    AUTO_BUFFER printed = {0};
    if (run(plugin, stop, &printed, err) < 0)
        return NULL;
    /* The parser's own message is dropped, since it would quote a secret. */
    json_auto_t *credential = span_parse((struct span){printed.data, printed.length}, err);
    if (check_credential(plugin, credential, expires_ms, err) < 0)
        return NULL;
    return json_incref(tree_get(credential, "status"));
}
