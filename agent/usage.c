#include "agent/usage.h"

#include "base/json/tree.h"

enum {
    MAX_PROCESSES = 1024, /* on one device */
    MAX_CGROUP_BYTES = 64 * 1024,
    UID_LENGTH = 36,
    LEAST_CHANGE_MIB = 64,
    LEAST_CHANGE_PERCENT = 2,
};

/* The kubelet names a pod's cgroup pod<UID>, with underscores for dashes under systemd. The first one counts, since a
 * container can name those below its own. */
static bool find_pod_uid(const char *proc, unsigned pid, char uid[UID_LENGTH + 1])
{
    AUTO_BUFFER path = {0};
    AUTO_BUFFER cgroups = {0};
    buffer_printf(&path, "%s/%u/cgroup", proc, pid);
    if (buffer_add_file(&cgroups, path.data, MAX_CGROUP_BYTES, &(struct error){0}) < 0 || !cgroups.data)
        return false;
    for (const char *at = cgroups.data; (at = strstr(at, "pod"));) {
        at += strlen("pod");
        if (strspn(at, "0123456789abcdef-_") != UID_LENGTH)
            continue;
        for (int i = 0; i < UID_LENGTH; i++)
            uid[i] = at[i] == '_' ? '-' : at[i];
        uid[UID_LENGTH] = '\0';
        return true;
    }
    return false;
}

static void add_process(json_t *usage, const char *proc, const char *uuid, const struct nv_process *process)
{
    char uid[UID_LENGTH + 1];
    if (process->used_bytes == NV_UNKNOWN_BYTES || !find_pod_uid(proc, process->pid, uid))
        return;
    if (!tree_get(usage, uid))
        json_object_set_new(usage, uid, json_object());
    json_int_t used_mib = tree_number(usage, uid, uuid) + process->used_bytes / MIB;
    json_object_set_new(tree_get(usage, uid), uuid, json_integer(used_mib));
}

typedef unsigned process_list(struct nv_device *, unsigned *, struct nv_process *);

/* Gives how many it has put in `out`, which has room for MAX_PROCESSES. */
static size_t list_processes(const struct nvml *nvml, process_list *list, struct nv_device *device,
                             struct nv_process *out)
{
    union {
        struct nv_process plain[MAX_PROCESSES];
        struct nv_wide_process wide[MAX_PROCESSES];
    } listed;
    unsigned count = MAX_PROCESSES;
    if (!list || list(device, &count, listed.plain) != NV_OK || count > MAX_PROCESSES)
        return 0;
    for (size_t i = 0; i < count; i++)
        out[i] = nvml->wide_processes ? listed.wide[i].process : listed.plain[i];
    return count;
}

static void measure_unit(const struct nvml *nvml, const struct surveyed_unit *unit, const char *proc, json_t *usage)
{
    process_list *lists[] = {nvml->compute_processes ? nvml->compute_processes : nvml->old_compute_processes,
                             nvml->graphics_processes ? nvml->graphics_processes : nvml->old_graphics_processes,
                             nvml->mps_processes ? nvml->mps_processes : nvml->old_mps_processes};
    struct nv_process processes[ARRAY_LEN(lists) * MAX_PROCESSES];
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        count += list_processes(nvml, lists[i], unit->handle, processes + count);
    /* A process of two kinds is listed twice, each time with all of its memory. */
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (processes[first].pid != processes[i].pid)
            first++;
        if (first == i)
            add_process(usage, proc, unit->uuid, &processes[i]);
    }
}

json_t *usage_measure(const struct nvml *nvml, const struct survey *survey, const char *proc)
{
    json_t *usage = json_object();
    for (size_t i = 0; i < survey->unit_count; i++)
        measure_unit(nvml, &survey->units[i], proc, usage);
    return usage;
}

static bool exceeds(json_t *usage, const json_t *other)
{
    tree_each_member (uid, devices, usage) {
        tree_each_member (uuid, used, devices) {
            json_int_t other_mib = tree_number(other, uid, uuid);
            if (json_integer_value(used) - other_mib >= MAX(LEAST_CHANGE_MIB, other_mib / 100 * LEAST_CHANGE_PERCENT))
                return true;
        }
    }
    return false;
}

bool usage_differs(json_t *reported, json_t *measured)
{
    return exceeds(reported, measured) || exceeds(measured, reported);
}
