#include "limiter/reservoirs.h"

#include "limiter/driver.h"
#include "limiter/ledger.h"

/* Guards the table, and keeps an old reading from being charged after a newer one. It is held across the driver's
 * queries, trims and reuse of idle memory, which wait for no kernel. It comes before `books`. */
static PER_PROCESS struct lock reading;
static PER_PROCESS struct table reservoirs;

unsigned capture_relax(void)
{
    unsigned mode = CU_CAPTURE_RELAXED;
    TRY(cuThreadExchangeStreamCaptureMode, &mode);
    return mode;
}

void capture_restore(unsigned *mode)
{
    TRY(cuThreadExchangeStreamCaptureMode, mode);
}

static bool is_pool(uint64_t key)
{
    return key > MOST_CARDS;
}

static void settle(struct record *reservoir, uint64_t ahead)
{
    uint64_t key = reservoir->key, held = 0;
    cu_result result = is_pool(key) ? TRY(cuMemPoolGetAttribute, pointer_to(key), CU_POOL_RESERVED, &held)
                                    : TRY(cuDeviceGetGraphMemAttribute, key - 1, CU_GRAPHS_RESERVED, &held);
    if (result != CU_OK && ahead)
        WARN_ONCE("the memory limit does not cover a pool or a graph, since the driver does not give its size", "");
    held = result == CU_OK ? least(held, TOO_LARGE) : reservoir->bytes;
    LOCK(books);
    ledger_change(reservoir->card, reservoir->bytes + ahead, held);
    reservoir->bytes = held;
}

const struct card *reservoir_add(uint64_t key, const struct card *card)
{
    LOCK(reading);
    struct record *reservoir = table_find(&reservoirs, key);
    if (!reservoir) {
        reservoir = table_add(&reservoirs, key);
        reservoir->card = card;
    }
    return reservoir->card;
}

struct record reservoir_remove(uint64_t key)
{
    LOCK(reading);
    return table_take(&reservoirs, key);
}

uint64_t reservoir_settle(uint64_t key, const struct card *card, uint64_t ahead)
{
    RELAX_CAPTURE();
    LOCK(reading);
    struct record *reservoir = table_find(&reservoirs, key);
    if (reservoir && reservoir->card) {
        settle(reservoir, ahead);
        return reservoir->bytes;
    }
    LOCK(books);
    ledger_change(card, ahead, 0);
    return 0;
}

/* Another thread may take or release the idle memory meanwhile. The lock keeps it from giving back its charge for that,
 * which therefore covers the pool's growing again. */
bool reservoir_reuse(uint64_t key, uint64_t bytes, void (*call)(void *), void *argument, bool *grew)
{
    LOCK(reading);
    struct record *pool = table_find(&reservoirs, key);
    uint64_t used = TOO_LARGE;
    if (!pool)
        return false;
    {
        RELAX_CAPTURE();
        settle(pool, 0);
        TRY(cuMemPoolGetAttribute, pointer_to(key), CU_POOL_USED, &used);
    }
    uint64_t before = pool->bytes;
    if (excess(before, used) < bytes)
        return false;
    call(argument);
    RELAX_CAPTURE();
    settle(pool, 0);
    *grew = pool->bytes > before;
    return true;
}

void reservoirs_settle(void)
{
    if (table_is_empty(&reservoirs))
        return;
    RELAX_CAPTURE();
    LOCK(reading);
    struct record *reservoir;
    for (size_t at = 0; (reservoir = table_from(&reservoirs, &at)); at++)
        if (reservoir->bytes)
            settle(reservoir, 0);
}

bool reservoirs_trim(const struct card *card, uint64_t *rest)
{
    bool any = false;
    *rest = 0;
    if (table_is_empty(&reservoirs))
        return false;
    RELAX_CAPTURE();
    LOCK(reading);
    struct record *reservoir;
    for (size_t at = 0; (reservoir = table_from(&reservoirs, &at)); at++) {
        if (reservoir->card != card || !reservoir->bytes)
            continue;
        if (is_pool(reservoir->key))
            TRY(cuMemPoolTrimTo, pointer_to(reservoir->key), 0);
        else
            TRY(cuDeviceGraphMemTrim, reservoir->key - 1);
        settle(reservoir, 0);
        *rest += reservoir->bytes;
        any = true;
    }
    return any;
}
