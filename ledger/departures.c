#include "ledger/departures.h"

#include "base/backoff.h"
#include "ledger/features.h"

enum {
    EXPECTED_MS = 10000, /* within which a victim should be seen terminating */
    OVERDUE_MS = 60000,  /* past its grace period, after which a terminating pod is taken to be stuck */
    FIRST_SPARE_MS = 5000,
    MOST_SPARE_MS = 300000,
};

struct departure {
    struct link link;
    enum remover by;
    int64_t expected_until_ms;
    int64_t grace_ms, stuck_ms; /* once it is terminating */
    struct backoff spared;
};

void departure_refused(struct ledger *ledger, const char *uid, int64_t now_ms)
{
    struct entry *entry = entry_find(ledger, uid);
    if (entry)
        backoff_extend(&POD_PART(entry, DEPARTURES, struct departure)->spared, now_ms, FIRST_SPARE_MS, MOST_SPARE_MS);
}

void departure_expect(struct entry *entry, enum remover by, int64_t now_ms)
{
    if (!entry)
        return;
    struct departure *departure = POD_PART(entry, DEPARTURES, struct departure);
    departure->by = by;
    departure->expected_until_ms = by ? now_ms + EXPECTED_MS : 0;
}

bool pod_is_leaving(struct entry *entry, int64_t now_ms)
{
    struct departure *departure = (struct departure *)entry->parts[DEPARTURES];
    if (!departure || entry->state != POD_BOUND)
        return false;
    if (!entry->terminating)
        return now_ms < departure->expected_until_ms;
    if (!departure->stuck_ms)
        departure->stuck_ms = now_ms + departure->grace_ms + OVERDUE_MS;
    return now_ms < departure->stuck_ms;
}

bool pod_may_yet_stay(const struct entry *entry, int64_t now_ms)
{
    const struct departure *departure = (struct departure *)entry->parts[DEPARTURES];
    return departure && departure->by == REMOVED_BY_SCHEDULER && !entry->terminating &&
           now_ms < departure->expected_until_ms;
}

bool pod_is_spared(const struct entry *entry, int64_t now_ms)
{
    return entry->parts[DEPARTURES] && now_ms < ((struct departure *)entry->parts[DEPARTURES])->spared.due_ms;
}

static void note_grace(const struct event *event)
{
    if (!event->pod->terminating)
        return;
    struct departure *departure = POD_PART(event->entry, DEPARTURES, struct departure);
    departure->grace_ms = MAX(departure->grace_ms, event->pod->grace_ms);
}

const struct feature departures_feature = {.on = {[POD_NEWS] = note_grace}};
