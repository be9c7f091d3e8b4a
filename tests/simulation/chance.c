/* The one source of chance, for the model and for the product. */
#include <stdlib.h>
#include <sys/random.h>

#include "tests/simulation/simulation.h"

void chance_seed(long seed)
{
    uint64_t mixed = key_of_bytes(&seed, sizeof seed);
    memcpy(sim.random, &mixed, sizeof sim.random);
}

int random_below(size_t limit)
{
    return (int)(nrand48(sim.random) % MAX(limit, 1));
}

bool fault_strikes(int one_in)
{
    return sim.fault_percent && random_below((size_t)one_in * 100) < sim.fault_percent;
}

int random_delay_ms(int usual_ms, int worst_ms)
{
    return 1 + random_below(fault_strikes(20) ? worst_ms : usual_ms);
}

int getentropy(void *buffer, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)buffer)[i] = random_below(256);
    return 0;
}

ssize_t getrandom(void *buffer, size_t length, unsigned flags)
{
    (void)flags;
    return getentropy(buffer, length) < 0 ? -1 : (ssize_t)length;
}
