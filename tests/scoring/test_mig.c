#include <stdlib.h>

#include "scoring/model/mig.h"
#include "tests/support/unit.h"

#define A100_40 "NVIDIA-A100-SXM4-40GB"
#define H100 "NVIDIA-H100-80GB-HBM3"
#define RTX "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition"

static const struct name_case {
    const char *name, *canonical; /* NULL: refused */
    int compute_slices;
} names[] = {
    {"3g.40gb", "3g.40gb", 3},
    {"1g.5gb+me", "1g.5gb+me", 1},
    {"1g.5gb.me", "1g.5gb+me", 1},
    {"1g.24gb.me.all", "1g.24gb+me.all", 1},
    {"1g.24gb-me", "1g.24gb-me", 1},
    {"1c.3g.20gb", "1c.3g.20gb", 1},
    {.name = "4c.3g.20gb"},
    {.name = "8g.80gb"},
    {.name = "0g.5gb"},
    {.name = "01g.5gb"},
    {.name = "1g.5"},
    {.name = "1g.5gbme"},
    {.name = "1g.5gb+"},
    {.name = "1g.5gb+me,all"},
    {.name = "1g.99999999999gb"},
    {.name = "1g.5gb+longerthanthestructholds"},
    {.name = "INVALID"},
};

static const struct profile_case {
    const char *name, *model, *profile;
    int size, max_per_card, memory_mib;
    bool known;
} profiles[] = {
    {"1g.10gb is two eighths of 40GB", A100_40, "1g.10gb", 2, 4, 9856, true},
    {"1g.10gb is one eighth of 80GB", "NVIDIA A100 80GB PCIe", "1g.10gb", 1, 7, 9728, true},
    {"GKE's name for the 40GB A100", "nvidia-tesla-a100", "1g.5gb", 1, 7, 4864, true},
    {"one media profile a card", H100, "1g.10gb+me", 1, 1, 9984, true},
    {"no media engines, no such limit", RTX, "1g.24gb-me", 3, 4, 23680, true},
    {"H100 NVL", "NVIDIA-H100-NVL", "1g.24gb", 2, 4, 22144, true},
    {"GH200 is no H200", "NVIDIA-GH200-480GB", "3g.48gb", 4, 2, 47616, true},
    {"H200", "NVIDIA-H200", "1g.35gb", 2, 4, 33024, true},
    {"B200", "NVIDIA-B200", "1g.23gb", 1, 7, 20992, true},
    {"GB200 is no B200", "NVIDIA-GB200", "1g.23gb", 1, 7, 22528, true},
    {"geometry without a known size", "NVIDIA-B300", "2g.67gb", 2, 3, 0, true},
    {"A30", "NVIDIA-A30", "2g.12gb", 2, 2, 11968, true},
    {"subdivided has its instance's geometry", A100_40, "1c.3g.20gb", 4, 2, 19968, true},
    {"unknown model", "NVIDIA-A1000", "2g.10gb", 1, 3, 0, false},
};

static const struct layout_case {
    const char *name, *model;
    const char *instances[MIG_MAX_INSTANCES]; /* profile, or profile@start */
    bool legal;
} layouts[] = {
    {"balanced", H100, {"1g.10gb", "1g.10gb", "2g.20gb", "3g.40gb"}, true},
    {"3g moves aside for 4g", H100, {"3g.40gb", "4g.40gb"}, true},
    {"seven of the smallest", A100_40, {"1g.5gb", "1g.5gb", "1g.5gb", "1g.5gb", "1g.5gb", "1g.5gb", "1g.5gb"}, true},
    {"compute is left but no memory", H100, {"3g.40gb", "3g.40gb", "1g.10gb"}, false},
    {"enough is free, but at no legal position", H100, {"1g.10gb@0", "1g.10gb@4", "3g.40gb"}, false},
    {"overlap", H100, {"2g.20gb@2", "1g.10gb@3"}, false},
    {"forbidden start", H100, {"2g.20gb@6"}, false},
    {"two media profiles", H100, {"1g.10gb+me", "1g.10gb+me"}, false},
    {"twelfths", RTX, {"1g.24gb@9", "2g.48gb", "1g.24gb"}, true},
    {"a four-slice card is full", "NVIDIA-A30", {"2g.12gb", "2g.12gb", "1g.6gb"}, false},
    {"unknown model within its compute", "", {"4g.99gb", "3g.99gb"}, true},
    {"unknown model beyond its compute", "", {"4g.99gb", "2g.50gb", "2g.50gb"}, false},
};

static struct mig_profile profile_named(const char *model, const char *text)
{
    struct mig_name name;
    assert_true(mig_name_parse(text, &name));
    return mig_profile_of(model, &name);
}

static void parses_name(void **state)
{
    const struct name_case *row = *state;
    struct mig_name name = {0};
    assert_int_equal(mig_name_parse(row->name, &name), row->canonical != NULL);
    assert_string_equal(name.text, row->canonical ? row->canonical : "");
    assert_int_equal(name.compute_slices, row->compute_slices);
}

static void finds_geometry(void **state)
{
    const struct profile_case *row = *state;
    struct mig_profile profile = profile_named(row->model, row->profile);
    assert_int_equal(profile.size, row->size);
    assert_int_equal(profile.max_per_card, row->max_per_card);
    assert_int_equal(profile.memory_mib, row->memory_mib);
    assert_int_equal(profile.known, row->known);
}

static void assert_placed_apart(const struct mig_layout *layout)
{
    for (int i = 0; i < layout->count; i++) {
        const struct mig_instance *a = &layout->instances[i];
        assert_in_range(a->start, 0, MIG_POSITIONS - 1);
        assert_true(a->profile->starts >> (a->start % MIG_POSITIONS) & 1);
        for (const struct mig_instance *b = layout->instances; b < a; b++)
            assert_true(a->start + a->profile->size <= b->start || b->start + b->profile->size <= a->start);
    }
}

static void arranges_or_changes_nothing(void **state)
{
    const struct layout_case *row = *state;
    struct mig_profile found[MIG_MAX_INSTANCES];
    struct mig_layout before = {0};
    for (int i = 0; i < MIG_MAX_INSTANCES && row->instances[i]; i++) {
        const char *at = strchrnul(row->instances[i], '@');
        found[i] = profile_named(row->model, strndupa(row->instances[i], at - row->instances[i]));
        before.instances[before.count++] = (struct mig_instance){&found[i], *at ? at[1] - '0' : MIG_ANY_START};
    }
    struct mig_layout after = before;
    assert_int_equal(mig_layout_is_legal(&before), row->legal);
    assert_int_equal(mig_arrange(&after), row->legal);
    if (row->legal)
        assert_placed_apart(&after);
    for (int i = 0; i < before.count; i++)
        if (!row->legal || before.instances[i].start != MIG_ANY_START)
            assert_int_equal(after.instances[i].start, before.instances[i].start);
}

int main(void)
{
    return RUN_ROWS(names, parses_name) + RUN_ROWS(profiles, finds_geometry) +
           RUN_ROWS(layouts, arranges_or_changes_nothing);
}
