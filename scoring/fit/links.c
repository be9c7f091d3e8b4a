#include "scoring/fit/links.h"

static int link_to_all(const struct node *node, uint8_t device, const uint8_t *others, size_t count)
{
    const uint16_t *row =
        &node->inventory->links[node_card(node, &node->devices[device]) * node->inventory->card_count];
    int sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += row[node_card(node, &node->devices[others[i]])];
    return sum;
}

static void move_up(uint8_t *devices, size_t from, size_t to)
{
    uint8_t moved = devices[from];
    memmove(devices + to + 1, devices + to, from - to);
    devices[to] = moved;
}

/* Grows a set from each device in turn, by the device that is best linked to it so far. */
void links_choose(const struct node *node, uint8_t *devices, size_t count, size_t cards)
{
    uint8_t given[MAX_DEVICES], trial[MAX_DEVICES];
    memcpy(given, devices, count);
    int best_total = -1;
    for (size_t seed = 0; seed < count; seed++) {
        memcpy(trial, given, count);
        move_up(trial, seed, 0);
        int total = 0;
        for (size_t size = 1; size < cards && size < count; size++) {
            size_t next = size;
            int most = -1;
            for (size_t i = size; i < count; i++) {
                int link = link_to_all(node, trial[i], trial, size);
                next = link > most ? i : next;
                most = MAX(most, link);
            }
            move_up(trial, next, size);
            total += most;
        }
        if (total > best_total) {
            best_total = total;
            memcpy(devices, trial, count);
        }
    }
}
