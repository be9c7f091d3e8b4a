#include "limiter/charges.h"

#include "limiter/reservoirs.h"

bool charge_try(const struct card *card, uint64_t bytes)
{
    LOCK(books);
    return ledger_take(card, bytes);
}

bool charge_take(const struct card *card, uint64_t bytes)
{
    uint64_t rest;
    return charge_try(card, bytes) || (reservoirs_trim(card, &rest) && charge_try(card, bytes));
}

bool charge_take_after(const struct card *card, uint64_t bytes, struct cu_stream *stream)
{
    uint64_t rest;
    reservoirs_trim(card, &rest);
    if (charge_try(card, bytes))
        return true;
    if (!rest)
        return false;
    RELAX_CAPTURE();
    TRY(cuStreamSynchronize, stream);
    return charge_take(card, bytes);
}

void charge_give(const struct card *card, uint64_t bytes)
{
    LOCK(books);
    ledger_change(card, bytes, 0);
}

bool charge_is_past_limit(const struct card *card)
{
    LOCK(books);
    return ledger_used(card) > card->limit;
}

/* A record with the same key is of something that the driver has freed by other means. */
static void store(struct table *table, const struct record *record)
{
    LOCK(books);
    struct record *stored = table_add(table, record->key);
    ledger_change(stored->card, stored->bytes, 0);
    *stored = *record;
}

cu_result charge_keep(struct table *table, const struct record *record, cu_result result)
{
    if (result == CU_OK && record->card)
        store(table, record);
    else
        charge_give(record->card, record->bytes);
    return result;
}

struct record charge_detach(struct table *table, uint64_t key)
{
    LOCK(books);
    return table_take(table, key);
}

cu_result charge_end(struct table *table, const struct record *record, cu_result result)
{
    if (result != CU_OK && record->key)
        store(table, record);
    else
        charge_give(record->card, record->bytes);
    return result;
}

void charge_end_owned(struct table *table, uint64_t owner)
{
    LOCK(books);
    struct record *record;
    for (size_t at = 0; (record = table_from(table, &at));) {
        if (record->owner == owner) {
            ledger_change(record->card, record->bytes, 0);
            table_remove(table, record);
        } else {
            at++;
        }
    }
}
