/* Links are scored on the device plugin's scale: 10 to 60 for the PCIe path, and 100 for each NVLink. */
#include "agent/survey.h"

enum {
    MAX_NVLINKS = 36,
    NVLINK_SCORE = 100,
    FARTHEST_SCORE = 10,
};

struct wiring {
    struct nv_pci pci;
    int to_switches, to_cards[MAX_CARDS];
};

static void count_nvlinks(const struct nvml *nvml, struct nv_device *card, struct wiring *own, const struct wiring *all,
                          size_t count)
{
    for (unsigned link = 0; link < MAX_NVLINKS; link++) {
        unsigned active, end;
        struct nv_pci far;
        if (nvml_try(nvml, link_state, card, link, &active) != NV_OK || !active)
            continue;
        if (nvml_try(nvml, link_end, card, link, &end) == NV_OK && end == NV_LINK_TO_SWITCH)
            own->to_switches++;
        else if (nvml_try(nvml, link_pci, card, link, &far) == NV_OK)
            for (size_t i = 0; i < count; i++)
                own->to_cards[i] +=
                    far.domain == all[i].pci.domain && far.bus == all[i].pci.bus && far.device == all[i].pci.device;
    }
}

static int link_score(const struct nvml *nvml, const struct survey *survey, const struct wiring *wiring, size_t from,
                      size_t to)
{
    unsigned level;
    if (from == to || !survey->cards[from] || !survey->cards[to])
        return 0;
    if (nvml_try(nvml, ancestor, survey->cards[from], survey->cards[to], &level) != NV_OK || level > NV_TOPOLOGY_SYSTEM)
        level = NV_TOPOLOGY_SYSTEM;
    int nvlinks = wiring[from].to_cards[to] + MIN(wiring[from].to_switches, wiring[to].to_switches);
    return FARTHEST_SCORE + NV_TOPOLOGY_SYSTEM - level + NVLINK_SCORE * nvlinks;
}

void survey_add_topology(const struct nvml *nvml, struct survey *survey)
{
    size_t count = json_array_size(survey->gpus);
    struct wiring wiring[MAX_CARDS] = {0};
    for (size_t i = 0; i < count; i++) {
        unsigned long nodes;
        if (!survey->cards[i])
            continue;
        nvml_try(nvml, pci, survey->cards[i], &wiring[i].pci);
        if (nvml_try(nvml, affinity, survey->cards[i], 1, &nodes, NV_SCOPE_NUMA_NODE) == NV_OK && nodes)
            json_object_set_new(json_array_get(survey->gpus, i), "numaNode", json_integer(__builtin_ctzl(nodes)));
    }
    for (size_t i = 0; i < count; i++)
        if (survey->cards[i])
            count_nvlinks(nvml, survey->cards[i], &wiring[i], wiring, count);
    for (size_t from = 0; from < count && count > 1; from++) {
        json_t *links = json_array();
        for (size_t to = 0; to < count; to++)
            json_array_append_new(links, json_integer(link_score(nvml, survey, wiring, from, to)));
        json_object_set_new(json_array_get(survey->gpus, from), "links", links);
    }
}
