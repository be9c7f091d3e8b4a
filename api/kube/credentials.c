#include "api/kube/credentials.h"

#include <ctype.h>
#include <stdlib.h>

#include "api/kube/plugin.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "base/threads.h"

enum {
    TOKEN_FILE_LIFE_MS = 60000,
    FAILURE_LIFE_MS = 1000,
};

/* Renewal has a thread of its own, so that a slow plugin neither holds a call past its deadline nor dies with it. */
struct kube_credentials {
    const struct kube_config *config;
    const struct stop *stop;
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t renewed;
    pthread_t renewer;
    bool renewing, rejected;
    uint64_t renewals; /* how many have ended */
    json_t *login;     /* or NULL, because of `failure` */
    uint64_t generation;
    struct error failure;
    int64_t expires_ms; /* of the login or the failure */
};

static json_t *read_token_file(const char *path, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (buffer_add_file(&text, path, KUBE_MAX_CREDENTIAL_BYTES, err) < 0)
        return NULL;
    size_t start = strspn(text.data, " \t\r\n"), end = text.length;
    while (end > start && isspace((unsigned char)text.data[end - 1]))
        end--;
    json_t *login = end > start ? json_pack("{s:s%}", "token", text.data + start, end - start) : NULL;
    return login ? login : error_null(err, "%s: holds no token", path);
}

static json_t *fetch(const struct kube_credentials *credentials, int64_t *expires_ms, struct error *err)
{
    const struct kube_config *config = credentials->config;
    json_auto_t *login = NULL;
    *expires_ms = config->token_path ? clock_ms() + TOKEN_FILE_LIFE_MS : INT64_MAX;
    if (config->token_path)
        login = read_token_file(config->token_path, err);
    else if (!config->plugin.command)
        login = must(json_pack("{s:s*}", "token", config->token));
    else if (!(login = kube_plugin_run(&config->plugin, credentials->stop, expires_ms, err)))
        error_format_context(err, "exec plugin %s", config->plugin.command);

    for (const char *at = tree_text(login, "token"); *at; at++)
        if (iscntrl((unsigned char)*at))
            return error_null(err, "the token holds a line break or other control character");
    return json_incref(login);
}

static void *renew(void *argument)
{
    struct kube_credentials *credentials = argument;
    struct error failure = {0};
    int64_t expires_ms;
    json_t *login = fetch(credentials, &expires_ms, &failure);

    LOCK_MUTEX(&credentials->lock);
    bool old_may_serve = credentials->login && !credentials->rejected;
    if (old_may_serve && !login && credentials->config->token_path) {
        log_warn("cannot reread the token, so the last one stays in use", "error", failure.text);
    } else if (!old_may_serve || !json_equal(login, credentials->login)) {
        json_decref(credentials->login);
        credentials->login = json_incref(login);
        credentials->generation++;
    }
    json_decref(login);
    credentials->expires_ms = credentials->login ? expires_ms : clock_ms() + FAILURE_LIFE_MS;
    credentials->failure = failure;
    credentials->renewing = credentials->rejected = false;
    credentials->renewals++;
    pthread_cond_broadcast(&credentials->renewed);
    return NULL;
}

/* Call with the lock held. */
static int await_renewal(struct kube_credentials *credentials, int64_t deadline_ms, struct error *err)
{
    if (!credentials->renewing) {
        pthread_t renewer;
        int cause = pthread_create(&renewer, NULL, renew, credentials);
        if (cause)
            return error_set(err, "cannot start a thread to fetch credentials: %s", strerror(cause));
        if (credentials->renewals)
            pthread_join(credentials->renewer, NULL);
        credentials->renewer = renewer;
        credentials->renewing = true;
    }
    for (uint64_t before = credentials->renewals; credentials->renewals == before;)
        if (!clock_wait(&credentials->renewed, &credentials->lock, deadline_ms))
            return error_set(err, "timed out waiting for credentials");
    return 0;
}

int kube_credentials_get(struct kube_credentials *credentials, struct kube_login *login, int64_t deadline_ms,
                         struct error *err)
{
    LOCK_MUTEX(&credentials->lock);
    bool fresh = !credentials->rejected && clock_ms() < credentials->expires_ms;
    if (!fresh && await_renewal(credentials, deadline_ms, err) < 0)
        return -1;
    if (!credentials->login)
        return error_set(err, "%s", credentials->failure.text);
    if (login->generation != credentials->generation) {
        json_decref(login->fields);
        *login = (struct kube_login){must(json_deep_copy(credentials->login)), credentials->generation};
    }
    return 0;
}

void kube_credentials_reject(struct kube_credentials *credentials, const struct kube_login *login)
{
    LOCK_MUTEX(&credentials->lock);
    credentials->rejected |= login->generation == credentials->generation;
}

struct kube_credentials *kube_credentials_create(const struct kube_config *config, const struct stop *stop)
{
    struct kube_credentials *credentials = NEW(struct kube_credentials);
    *credentials =
        (struct kube_credentials){config, stop, PTHREAD_MUTEX_INITIALIZER, .renewed = PTHREAD_COND_INITIALIZER};
    return credentials;
}

void kube_credentials_destroy(struct kube_credentials *credentials)
{
    pthread_mutex_lock(&credentials->lock);
    bool started = credentials->renewing || credentials->renewals;
    pthread_mutex_unlock(&credentials->lock);
    if (started)
        pthread_join(credentials->renewer, NULL);
    json_decref(credentials->login);
    free(credentials);
}
