#include "extender/status/review.h"

#include <gnutls/crypto.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"

enum {
    REMEMBER_MS = 10000,
    MAX_REMEMBERED = 256, /* of each verdict, so that bad tokens cannot push good ones out */
    MAX_REVIEWS_A_SECOND = 20,
    TURN_WAIT_MS = 1000,
    CALL_MS = 3000,
    DIGEST_BYTES = 32,
};

struct memory {
    uint8_t digest[DIGEST_BYTES];
    int64_t until_ms;
};

struct reviewer {
    struct kube_client *kube;
    pthread_mutex_t lock; /* guards the rest, and is not held across a call */
    pthread_cond_t turn_over;
    bool asking;
    int64_t second;
    int reviews_this_second;
    struct memory memories[CLEARANCE_BAD_TOKEN + 1][MAX_REMEMBERED];
};

struct reviewer *reviewer_create(struct kube_client *kube)
{
    struct reviewer *reviewer = NEW(struct reviewer);
    reviewer->kube = kube;
    pthread_mutex_init(&reviewer->lock, NULL);
    pthread_cond_init(&reviewer->turn_over, NULL);
    return reviewer;
}

void reviewer_destroy(struct reviewer *reviewer)
{
    free(reviewer);
}

/* Takes over the spec. Returns the reviewed object, or NULL. */
static json_t *submit(struct kube_client *kube, const char *path, json_t *spec)
{
    json_auto_t *body = must(json_pack("{s:o}", "spec", spec));
    json_t *reply;
    struct error err;
    kube_call(kube, &(struct kube_call){.method = "POST", .path = path, .body = body, .timeout_ms = CALL_MS}, &reply,
              &err);
    if (!reply)
        log_warn("cannot check a token", "path", path, "error", err.text);
    return reply;
}

static enum clearance wanted(struct kube_client *kube, const char *token)
{
    json_t *spec = json_pack("{s:s}", "token", token);
    if (!spec)
        return CLEARANCE_BAD_TOKEN;
    json_auto_t *identity = submit(kube, "/apis/authentication.k8s.io/v1/tokenreviews", spec);
    if (!json_is_true(tree_get(identity, "status", "authenticated")))
        return identity ? CLEARANCE_BAD_TOKEN : CLEARANCE_FAILED;
    const json_t *user = tree_get(identity, "status", "user");
    /* The API server takes a blank token for none, and calls that authenticated. */
    if (strcmp(tree_text(user, "username"), "system:anonymous") == 0)
        return CLEARANCE_BAD_TOKEN;
    spec = json_pack("{s:s, s:s, s:O*, s:O*, s:{s:s, s:s}}", "user", tree_text(user, "username"), "uid",
                     tree_text(user, "uid"), "groups", tree_get(user, "groups"), "extra", tree_get(user, "extra"),
                     "resourceAttributes", "verb", "list", "resource", "pods");
    json_auto_t *access = submit(kube, "/apis/authorization.k8s.io/v1/subjectaccessreviews", spec);
    if (!access)
        return CLEARANCE_FAILED;
    return json_is_true(tree_get(access, "status", "allowed")) ? CLEARANCE_ALLOWED : CLEARANCE_NOT_ALLOWED;
}

static struct memory *memory_for(struct reviewer *reviewer, enum clearance verdict, const uint8_t *digest)
{
    return &reviewer->memories[verdict][digest[0] % MAX_REMEMBERED];
}

/* CLEARANCE_BUSY if it is not remembered. */
static enum clearance recall(struct reviewer *reviewer, const uint8_t *digest)
{
    for (enum clearance verdict = CLEARANCE_ALLOWED; verdict <= CLEARANCE_BAD_TOKEN; verdict++) {
        const struct memory *memory = memory_for(reviewer, verdict, digest);
        if (memory->until_ms > clock_ms() && memcmp(memory->digest, digest, DIGEST_BYTES) == 0)
            return verdict;
    }
    return CLEARANCE_BUSY;
}

static bool take_turn(struct reviewer *reviewer)
{
    int64_t second = clock_ms() / 1000;
    if (second != reviewer->second)
        reviewer->reviews_this_second = 0;
    reviewer->second = second;
    if (reviewer->asking || reviewer->reviews_this_second == MAX_REVIEWS_A_SECOND)
        return false;
    reviewer->reviews_this_second++;
    reviewer->asking = true;
    return true;
}

static void end_turn(struct reviewer *reviewer, enum clearance verdict, const uint8_t *digest)
{
    if (verdict <= CLEARANCE_BAD_TOKEN) {
        struct memory *memory = memory_for(reviewer, verdict, digest);
        memcpy(memory->digest, digest, DIGEST_BYTES);
        memory->until_ms = clock_ms() + REMEMBER_MS;
    }
    reviewer->asking = false;
    pthread_cond_broadcast(&reviewer->turn_over);
}

enum clearance review_token(struct reviewer *reviewer, const char *token)
{
    uint8_t digest[DIGEST_BYTES];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, token, strlen(token), digest) < 0)
        abort();
    struct timespec deadline = clock_deadline(clock_ms() + TURN_WAIT_MS);
    pthread_mutex_lock(&reviewer->lock);
    enum clearance verdict = recall(reviewer, digest);
    for (int late = 0; verdict == CLEARANCE_BUSY && reviewer->asking && !late; verdict = recall(reviewer, digest))
        late = pthread_cond_clockwait(&reviewer->turn_over, &reviewer->lock, CLOCK_MONOTONIC, &deadline);
    if (verdict == CLEARANCE_BUSY && take_turn(reviewer)) {
        pthread_mutex_unlock(&reviewer->lock);
        verdict = wanted(reviewer->kube, token);
        pthread_mutex_lock(&reviewer->lock);
        end_turn(reviewer, verdict, digest);
    }
    pthread_mutex_unlock(&reviewer->lock);
    return verdict;
}
