/* The election, and the steps by which a term becomes fit to write in: held, then fenced, then listed. */
#include "extender/leader/leader.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include "api/kube/lease.h"
#include "base/clock.h"
#include "base/log.h"
#include "extender/leader/term.h"

enum {
    LEASE_S = 6,
    VALID_MS = 4000, /* from when a renewal was sent; the rest of the lease allows for clocks that run apart */
    ROUND_MS = 1000,
    AWAIT_MS = 3000,
    MAX_HOST_LENGTH = 253,
};

struct leadership {
    struct leader_settings settings;
    char host[MAX_HOST_LENGTH + 1];
    uint64_t nonce;
    int relist_fds[TERM_LIST_COUNT];

    pthread_mutex_t lock; /* guards the rest; no other lock is taken under it */
    pthread_cond_t changed;
    uint64_t held; /* the term, until the lease is known to be lost; or 0 */
    int64_t valid_until_ms;
    uint64_t fenced, listing[TERM_LIST_COUNT], listed[TERM_LIST_COUNT]; /* the latest term to reach each step */
    bool tried, standing_by;
};

/* Declares `state`, and holds its lock to the end of the block. */
#define GUARD(service)                                                                                                 \
    struct leadership *state = (service)->leadership;                                                                  \
    LOCK_MUTEX(&state->lock)

/* False once the time has come, or the service is stopping. */
static bool wait_for_change(const struct service *service, int64_t until_ms)
{
    struct leadership *state = service->leadership;
    return !service->stopping && clock_wait(&state->changed, &state->lock, until_ms);
}

static int check_settings(const struct leader_settings *settings, const char *host, struct error *err)
{
    if (kube_lease_check_name(settings->lease, err) < 0)
        return error_wrap(err, "--lease");
    if (settings->scheduler_lease && kube_lease_check_name(settings->scheduler_lease, err) < 0)
        return error_wrap(err, "--scheduler-lease");
    if (settings->scheduler_lease && strcmp(settings->lease, settings->scheduler_lease) == 0)
        return error_set(err, "--lease and --scheduler-lease must name different Leases");
    size_t length = 0;
    while (isgraph((unsigned char)host[length]))
        length++;
    if (!length || length > MAX_HOST_LENGTH || host[length])
        return error_set(err, "--host must be 1 to %d ASCII characters with no space", MAX_HOST_LENGTH);
    return 0;
}

struct leadership *leadership_create(const struct leader_settings *settings, struct error *err)
{
    char real_host[MAX_HOST_LENGTH + 1] = "";
    gethostname(real_host, sizeof real_host - 1);
    const char *host = settings->host ? settings->host : real_host;
    if (check_settings(settings, host, err) < 0)
        return NULL;
    struct leadership *leadership = NEW(struct leadership);
    *leadership = (struct leadership){
        .settings = *settings, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    snprintf(leadership->host, sizeof leadership->host, "%s", host);
    bool failed = getentropy(&leadership->nonce, sizeof leadership->nonce) < 0;
    for (size_t i = 0; i < TERM_LIST_COUNT; i++)
        failed |= (leadership->relist_fds[i] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0;
    if (!failed)
        return leadership;
    error_format(err, "preparing to lead: %s", strerror(errno));
    leadership_destroy(leadership);
    return NULL;
}

void leadership_destroy(struct leadership *leadership)
{
    if (!leadership)
        return;
    for (size_t i = 0; i < TERM_LIST_COUNT; i++)
        close(leadership->relist_fds[i]);
    free(leadership);
}

void leader_wake(struct service *service)
{
    GUARD(service);
    pthread_cond_broadcast(&state->changed);
}

static bool has_listed(const struct leadership *state)
{
    return state->held && state->listed[TERM_NODES] == state->held && state->listed[TERM_PODS] == state->held;
}

static bool needs_fence(const struct leadership *state)
{
    return state->held && state->fenced != state->held;
}

/* With the lock held. */
static uint64_t writable_term(const struct service *service)
{
    const struct leadership *state = service->leadership;
    bool writable = has_listed(state) && clock_ms() < state->valid_until_ms;
    return writable && service_ready(service) && !service->stopping ? state->held : 0;
}

uint64_t leader_term(const struct service *service)
{
    if (!service->kube)
        return 1;
    GUARD(service);
    return writable_term(service);
}

bool leader_settled(const struct service *service)
{
    if (!service->kube)
        return true;
    GUARD(service);
    return writable_term(service) || (state->standing_by && service_ready(service));
}

bool leader_await(struct service *service)
{
    if (!service->kube)
        return true;
    int64_t until_ms = clock_ms() + AWAIT_MS;
    GUARD(service);
    /* A replica that lost the election and cannot even read the cluster is not about to lead. */
    while (!writable_term(service))
        if ((state->tried && !state->held && !service_ready(service)) || !wait_for_change(service, until_ms))
            return false;
    return true;
}

bool term_needs_fence(struct service *service, struct term *term)
{
    GUARD(service);
    term->number = state->held;
    snprintf(term->name, sizeof term->name, "%016" PRIx64 "-%" PRIu64, state->nonce, state->held);
    return needs_fence(state);
}

void term_fenced(struct service *service, const struct term *term)
{
    GUARD(service);
    state->fenced = term->number;
    for (size_t i = 0; i < TERM_LIST_COUNT; i++)
        eventfd_write(state->relist_fds[i], 1);
    pthread_cond_broadcast(&state->changed);
}

const int *term_await_first_list(struct service *service, enum term_list list)
{
    GUARD(service);
    while (!service->stopping && (!state->tried || needs_fence(state)))
        wait_for_change(service, clock_ms() + ROUND_MS);
    return &state->relist_fds[list];
}

void term_listing(struct service *service, enum term_list list)
{
    GUARD(service);
    state->listing[list] = state->fenced;
}

void term_listed(struct service *service, enum term_list list)
{
    bool begins;
    {
        GUARD(service);
        bool had_listed = has_listed(state);
        state->listed[list] = state->listing[list];
        begins = !had_listed && has_listed(state);
        pthread_cond_broadcast(&state->changed);
    }
    if (begins)
        log_info("leading");
}

/* The thread's own. */
struct election {
    struct service *service;
    struct kube_lease *lease, *scheduler_lease;
    struct buffer holder;
    size_t address_length; /* of "<host>:<port>_", with which the names of earlier runs here began too */
    uint64_t terms;
    bool holding, has_read;
    struct buffer predecessor; /* the holder that was found with our host and port at start-up */
};

static void publish(struct election *election, bool holding, int64_t valid_until_ms)
{
    if (holding != election->holding)
        log_info(holding ? "lease taken" : "lease lost", "holder", kube_lease_holder(election->lease));
    election->terms += holding && !election->holding;
    election->holding = holding;
    GUARD(election->service);
    state->held = holding ? election->terms : 0;
    state->valid_until_ms = valid_until_ms;
    pthread_cond_broadcast(&state->changed);
}

static void set_standing_by(struct election *election, bool standing_by)
{
    GUARD(election->service);
    state->standing_by = standing_by;
}

static bool may_contend(struct election *election)
{
    struct kube_lease *lease = election->scheduler_lease;
    if (!lease)
        return true;
    struct error err;
    if (kube_lease_read(lease, &err) < 0)
        log_warn("scheduler's lease not read", "error", err.text);
    const char *rest = after_prefix(kube_lease_holder(lease), election->service->leadership->host);
    return rest && *rest == '_' && kube_lease_is_held(lease);
}

/* Whether the Lease is held by an earlier run on our host and port. That run must have ended, since we now listen
 * there, so its lease need not be waited out. Only the first record counts: of two live replicas that were given one
 * name, neither may keep snatching the lease. */
static bool is_left_by_predecessor(struct election *election)
{
    const char *holder = kube_lease_holder(election->lease);
    if (!election->has_read && strncmp(holder, election->holder.data, election->address_length) == 0)
        buffer_add_text(&election->predecessor, holder);
    election->has_read = true;
    return election->predecessor.length && strcmp(holder, election->predecessor.data) == 0;
}

static int run_round(struct election *election, bool contending, struct error *err)
{
    /* Writing stops before the lease is given up. */
    if (!contending)
        publish(election, false, 0);
    if (kube_lease_read(election->lease, err) < 0)
        return -1;
    /* Nobody else writes our name, so while it stands the term is unbroken, however long the silence was. */
    bool ours = strcmp(kube_lease_holder(election->lease), election->holder.data) == 0;
    if (!ours)
        publish(election, false, 0);
    bool available = is_left_by_predecessor(election) || ours || !kube_lease_is_held(election->lease);
    set_standing_by(election, !contending || !available);
    if (!contending)
        return ours ? kube_lease_write(election->lease, "", 1, err) : 0;
    if (!available)
        return 0;
    int64_t sent_ms = clock_ms();
    if (kube_lease_write(election->lease, election->holder.data, LEASE_S, err) < 0)
        return -1;
    election->predecessor.length = 0;
    publish(election, true, sent_ms + VALID_MS);
    return 0;
}

static void take_part(struct election *election, bool contending)
{
    struct error err;
    if (run_round(election, contending, &err) < 0)
        log_warn("lease call failed", "error", err.text);
}

static void await_next_round(struct service *service, int64_t until_ms)
{
    GUARD(service);
    state->tried = true;
    pthread_cond_broadcast(&state->changed);
    while (wait_for_change(service, until_ms))
        continue;
}

void *lead(void *context)
{
    struct service *service = context;
    const struct leadership *leadership = service->leadership;
    struct election election = {.service = service,
                                .lease = kube_lease_open(service->kube, leadership->settings.lease)};
    if (leadership->settings.scheduler_lease)
        election.scheduler_lease = kube_lease_open(service->kube, leadership->settings.scheduler_lease);
    buffer_printf(&election.holder, "%s%s_", leadership->host, strrchr(service->address, ':'));
    election.address_length = election.holder.length;
    buffer_printf(&election.holder, "%016" PRIx64, leadership->nonce);

    while (!service->stopping) {
        int64_t started_ms = clock_ms();
        take_part(&election, may_contend(&election));
        await_next_round(service, started_ms + ROUND_MS);
    }
    if (election.holding)
        take_part(&election, false);
    kube_lease_close(election.lease);
    kube_lease_close(election.scheduler_lease);
    buffer_free(&election.holder);
    buffer_free(&election.predecessor);
    return NULL;
}
