#include "limiter/cards.h"

#include "limiter/driver.h"

static struct card cards[MOST_CARDS];
static unsigned card_count;

static PER_PROCESS struct {
    const struct card *card;
    bool known;
} devices[MOST_CARDS];

const struct card *card_of_uuid(const char *uuid)
{
    static PER_PROCESS struct lock adding;
    uint64_t key = key_of_uuid(uuid), limit = settings_limit(key);
    if (!limit)
        return NULL;
    LOCK(adding);
    for (unsigned i = 0; i < card_count; i++)
        if (cards[i].key == key)
            return &cards[i];
    if (card_count == MOST_CARDS) {
        WARN_ONCE("there are too many cards to limit ", uuid);
        return NULL;
    }
    cards[card_count] = (struct card){key, limit, card_count};
    STORE(card_count, card_count + 1);
    return &cards[card_count - 1];
}

const struct card *card_of_device(int device)
{
    if (device < 0 || device >= MOST_CARDS)
        return NULL;
    if (LOAD(devices[device].known))
        return LOAD(devices[device].card);
    /* Only the second form tells a MIG slice from its card. */
    struct cu_uuid uuid = {0};
    if (TRY(cuDeviceGetUuid_v2, &uuid, device) != CU_OK && TRY(cuDeviceGetUuid, &uuid, device) != CU_OK)
        return NULL;
    char digits[2 * sizeof uuid.bytes + 1] = {0};
    for (size_t i = 0; i < sizeof digits - 1; i++)
        digits[i] = "0123456789abcdef"[(unsigned char)uuid.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    STORE(devices[device].card, card_of_uuid(digits));
    STORE(devices[device].known, true);
    return LOAD(devices[device].card);
}

const struct card *card_at(const struct cu_location *location)
{
    return location->type == CU_ON_DEVICE ? card_of_device(location->id) : NULL;
}
