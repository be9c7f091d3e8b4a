/* Seeded properties of fitting, ranking and the tables under them. */
#include <stdlib.h>

#include "scoring/fit/fit.h"
#include "tests/support/world.h"

static unsigned short seed[3] = {1, 2, 3};

static int below(int limit)
{
    return nrand48(seed) % limit;
}

static struct request random_request(int most_containers)
{
    struct request request = {.container_count = 1 + below(most_containers), .cpu_milli = 500 * below(4)};
    memset(&request.models, 0xff, sizeof request.models);
    for (int i = 0, early = below(request.container_count + 1); i < request.container_count; i++)
        request.containers[i] = (struct container_request){
            .each = {100 * (1 + below(7)), below(2) ? 0 : 20 * (1 + below(5))},
            .cards = below(4) ? 1 : 2,
            .phase = i < early ? PHASE_SIDECAR + below(2) : PHASE_APP,
        };
    return request;
}

/* Judges the containers that run together at each moment, with no use of the code under test. */
static bool layout_is_legal(const struct request *request, const struct node *node, const int *masks)
{
    for (int device = 0; device < node->device_count; device++) {
        const struct device *room = &node->devices[device];
        for (int moment = 0; moment < request->container_count; moment++) {
            int memory = 0, compute = 0, users = 0;
            bool alone = false;
            for (int i = 0; i <= moment; i++) {
                if (!(masks[i] >> device & 1) || (i < moment && request->containers[i].phase == PHASE_INIT))
                    continue;
                memory += request->containers[i].each.memory_mib;
                compute += request->containers[i].each.compute;
                alone |= request->containers[i].each.compute == 100;
                users++;
            }
            if (users && (memory > room->free_mib || compute > room->free_compute || !room->free_compute ||
                          (alone && (users > 1 || room->state != DEVICE_EMPTY))))
                return false;
        }
    }
    return true;
}

static bool any_layout(const struct request *request, const struct node *node, int *masks, int wanted)
{
    if (wanted == request->container_count)
        return layout_is_legal(request, node, masks);
    for (masks[wanted] = 1; masks[wanted] < 1 << node->device_count; masks[wanted]++)
        if (__builtin_popcount(masks[wanted]) == request->containers[wanted].cards &&
            any_layout(request, node, masks, wanted + 1))
            return true;
    return false;
}

TEST(a_pod_is_placed_exactly_when_some_legal_layout_exists)
{
    int placed = 0;
    for (int round = 0; round < 20000; round++) {
        struct device devices[4];
        struct node node = {.devices = devices, .device_count = 1 + below(4), .free_cpu_milli = HOST_UNLIMITED};
        for (int i = 0; i < node.device_count; i++) {
            devices[i] = (struct device){1000, 1000, 100, 100, .unit = i};
            if (below(2))
                devices[i] = device_after(devices[i], (struct amount){100 * (1 + below(6)), 20 * below(6)});
        }
        struct request request = random_request(4);
        struct query query = {.policy = below(2) ? &policy_best_fit : &policy_spread, .request = &request};
        struct placement placement;
        int masks[4] = {0};
        bool fits = fit_place(&query, &node, &placement);
        for (size_t i = 0; fits && i < placement.container_share_count; i++)
            masks[placement.container_shares[i].container] |= 1 << placement.container_shares[i].device;
        for (int i = 0; fits && i < request.container_count; i++)
            assert_int_equal(__builtin_popcount(masks[i]), request.containers[i].cards);
        assert_true(fits ? layout_is_legal(&request, &node, masks) : !any_layout(&request, &node, masks, 0));
        placed += fits;
    }
    assert_in_range(placed, 5000, 15000);
}

TEST(the_key_map_agrees_with_an_array)
{
    struct key_map map = {0};
    size_t values[300] = {0};
    for (size_t step = 1; step < 100000; step++) {
        int at = below(ARRAY_LEN(values));
        uint64_t key = 1 + (at % 7) + ((uint64_t)at << 6); /* long runs of collisions */
        struct key_slot *slot = key_map_find(&map, key);
        assert_int_equal(slot ? slot->index : 0, values[at]);
        values[at] = below(2) ? step : 0;
        if (values[at])
            key_map_add(&map, key)->index = step;
        else
            key_map_remove(&map, key);
    }
    key_map_free(&map);
}

TEST(only_the_best_scores_ten_and_equal_costs_score_alike)
{
    const float costs[] = {3, NO_FIT, 1, 1, 2, 2, 1, 9};
    const struct score all[] = {{3, 1, 10}, {2, 1, 9}, {6, 1, 9}, {4, 2, 8}, {5, 2, 8}, {0, 3, 7}, {7, 9, 7}};
    struct score scores[ARRAY_LEN(costs)];
    for (size_t most = 1; most <= ARRAY_LEN(costs); most++) {
        size_t count = rank_scores(costs, ARRAY_LEN(costs), 3, most, scores);
        assert_int_equal(count, MIN(most, ARRAY_LEN(all)));
        assert_memory_equal(scores, all, count * sizeof *scores);
    }
}

static const struct model_case {
    const char *name, *list, *model;
    bool matches;
} model_cases[] = {
    {"any case", "a100", "NVIDIA-A100-SXM4-40GB", true},
    {"whole words only", "A10", "NVIDIA-A100-SXM4-40GB", false},
    {"words need not be adjacent", "A100 40GB", "NVIDIA-A100-SXM4-40GB", true},
    {"every word counts", "A100-80GB", "NVIDIA-A100-SXM4-40GB", false},
    {"spaces and stray commas", " L4 ,, T4,", "Tesla-T4", true},
    {"an empty entry matches nothing", "L4,", "Tesla-T4", false},
    {"an unknown model matches nothing", "T4", "", false},
};

static void test_model(void **state)
{
    const struct model_case *row = *state;
    struct model_table table = {0};
    uint8_t model = model_number(&table, row->model);
    struct model_set set = models_matching(&table, row->list);
    assert_int_equal(model_set_has(&set, model), row->matches);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pod_is_placed_exactly_when_some_legal_layout_exists),
        cmocka_unit_test(the_key_map_agrees_with_an_array),
        cmocka_unit_test(only_the_best_scores_ten_and_equal_costs_score_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_ROWS(model_cases, test_model);
}
