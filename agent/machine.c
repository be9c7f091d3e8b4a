#include "agent/machine.h"

#include "agent/usage.h"
#include "api/node/node.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"

enum {
    SURVEY_PERIOD_MS = 5000,
    USAGE_PERIOD_MS = 30000,
    MAX_BOOT_ID_BYTES = 64,
};

/* Empty if unknown, so that faults then last until they are cleared. */
static json_t *read_boot_id(const char *proc)
{
    AUTO_BUFFER path = {0};
    AUTO_BUFFER id = {0};
    buffer_printf(&path, "%s/sys/kernel/random/boot_id", proc);
    if (buffer_add_file(&id, path.data, MAX_BOOT_ID_BYTES, &(struct error){0}) < 0 || !id.data)
        return json_string("");
    return json_stringn(id.data, strspn(id.data, "0123456789abcdef-"));
}

/* Takes over the faults that the agent knew of before it restarted. The driver reports an Xid error only once, so the
 * annotation is the only record of it. */
static void recall(struct machine *machine, const json_t *node)
{
    json_auto_t *earlier = json_loads(tree_text(node, "metadata", "annotations", INVENTORY_ANNOTATION), 0, NULL);
    machine->boot_id = read_boot_id(machine->proc);
    machine->faults = json_object();
    machine->usage = json_object();
    if (!json_equal(tree_get(earlier, "bootID"), machine->boot_id))
        return;
    machine->earlier_gpus = json_incref(tree_get(earlier, "gpus"));
    machine->clearance = json_incref(tree_get(earlier, "faultsCleared"));
    json_object_update(machine->faults, tree_get(earlier, "faults"));
}

static void heed_clearance(struct machine *machine, const json_t *node)
{
    json_t *clearance = tree_get(node, "metadata", "annotations", CLEAR_FAULTS_ANNOTATION);
    if (!clearance || json_equal(clearance, machine->clearance))
        return;
    if (json_object_size(machine->faults))
        log_info("faults cleared");
    json_object_clear(machine->faults);
    json_decref(machine->clearance);
    machine->clearance = json_incref(clearance);
}

static void detach(struct machine *machine)
{
    health_stop(&machine->nvml, &machine->health);
    if (machine->attached)
        machine->nvml.shutdown();
    machine->attached = false;
    machine->next_survey_ms = 0;
}

static void measure_usage(struct machine *machine)
{
    if (clock_ms() < machine->next_usage_ms)
        return;
    json_auto_t *usage = usage_measure(&machine->nvml, &machine->survey, machine->proc);
    if (!usage_differs(machine->usage, usage))
        return;
    json_decref(machine->usage);
    machine->usage = json_incref(usage);
    machine->next_usage_ms = clock_ms() + USAGE_PERIOD_MS;
}

/* Whether the survey has a card whose Xid errors are not being listened for. */
static bool has_unheard_card(const struct machine *machine)
{
    for (size_t i = 0; i < MAX_CARDS; i++) {
        bool heard = !machine->survey.cards[i];
        for (size_t j = 0; j < MAX_CARDS && !heard; j++)
            heard = machine->survey.cards[i] == machine->health.cards[j];
        if (!heard)
            return true;
    }
    return false;
}

static int survey(struct machine *machine, struct error *err)
{
    const struct nvml *nvml = &machine->nvml;
    if (!machine->attached && nvml_check(nvml, nvml->init(), "start", err) < 0)
        return -1;
    machine->attached = true;
    const json_t *known_gpus = machine->survey.gpus ? machine->survey.gpus : machine->earlier_gpus;
    if (survey_take(nvml, known_gpus, &machine->survey, err) < 0)
        return -1;
    machine->next_survey_ms = clock_ms() + SURVEY_PERIOD_MS;
    measure_usage(machine);
    if (!has_unheard_card(machine))
        return 0;
    health_stop(nvml, &machine->health);
    return health_listen(nvml, &machine->survey, &machine->health, err);
}

int machine_poll(struct machine *machine, const json_t *node, struct error *err)
{
    if (!machine->faults)
        recall(machine, node);
    heed_clearance(machine, node);
    if (machine->health.events)
        health_collect(&machine->nvml, &machine->health, machine->faults);
    const char *label = mig_change_label(tree_get(node, "metadata", "labels"));
    if (!label)
        return clock_ms() < machine->next_survey_ms ? 0 : survey(machine, err);
    if (machine->attached)
        log_info("letting go of the driver for a MIG change", "label", label);
    detach(machine);
    return 0;
}

json_t *machine_inventory(const struct machine *machine)
{
    if (!machine->survey.gpus)
        return NULL;
    json_auto_t *gpus = json_deep_copy(machine->survey.gpus);
    json_t *document = inventory_document(gpus);
    tree_each_item (gpu, gpus) {
        const json_t *fault = tree_get(machine->faults, tree_text(gpu, "uuid"));
        if (fault)
            gpu_set_unhealthy(gpu, tree_string_or_empty(fault));
    }
    json_object_update_new(document, json_pack("{s:O, s:O*, s:O*}", "bootID", machine->boot_id, "faults",
                                               json_object_size(machine->faults) ? machine->faults : NULL,
                                               "faultsCleared", machine->clearance));
    return document;
}

void machine_free(struct machine *machine)
{
    detach(machine);
    survey_free(&machine->survey);
    json_t *owned[] = {machine->boot_id, machine->earlier_gpus, machine->faults, machine->clearance, machine->usage};
    for (size_t i = 0; i < ARRAY_LEN(owned); i++)
        json_decref(owned[i]);
}
