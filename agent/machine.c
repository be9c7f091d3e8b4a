#include "agent/machine.h"

#include "agent/faults.h"
#include "agent/usage.h"
#include "api/node/node.h"
#include "api/node/report.h"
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

static json_t *inventory_on(const json_t *node)
{
    return json_loads(tree_text(node, "metadata", "annotations", INVENTORY_ANNOTATION), 0, NULL);
}

/* Takes over the faults that the agent knew of before it restarted. The driver reports an Xid error only once, so the
 * annotation is the only record of it. */
static void recall(struct machine *machine, const json_t *node)
{
    json_auto_t *earlier = inventory_on(node);
    machine->boot_id = read_boot_id(machine->proc);
    machine->faults = json_object();
    machine->usage = json_object();
    if (!json_equal(tree_get(earlier, "bootID"), machine->boot_id))
        return;
    machine->earlier_gpus = json_incref(tree_get(earlier, "gpus"));
    machine->clearance = json_incref(tree_get(earlier, "faultsCleared"));
    machine->driver_version = json_incref(tree_get(earlier, "driver"));
    faults_read(machine->faults, earlier);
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

/* Another version proves that the driver was loaded afresh. An upgrade's label does not, since the upgrade can fail. */
static void heed_driver_version(struct machine *machine)
{
    const char *version = machine->driver.version;
    if (!*version || strcmp(version, tree_string_or_empty(machine->driver_version)) == 0)
        return;
    if (machine->driver_version)
        faults_end_with_driver(machine->faults);
    json_decref(machine->driver_version);
    machine->driver_version = json_string(version);
}

static void detach(struct machine *machine)
{
    health_stop(&machine->driver.nvml, &machine->health);
    driver_detach(&machine->driver);
}

static void measure_usage(struct machine *machine, bool is_requested)
{
    if (!is_requested && clock_ms() < machine->next_usage_ms)
        return;
    json_auto_t *usage = usage_measure(&machine->driver.nvml, &machine->survey, machine->proc);
    if (!is_requested && !usage_differs(machine->usage, usage))
        return;
    json_decref(machine->usage);
    machine->usage = json_incref(usage);
    machine->next_usage_ms = clock_ms() + USAGE_PERIOD_MS;
}

static void heed_request(struct machine *machine, const json_t *node)
{
    json_t *request = tree_get(node, "metadata", "annotations", MEASURE_ANNOTATION);
    if (!request || json_equal(request, machine->measured) || !machine->driver.attached)
        return;
    measure_usage(machine, true);
    json_decref(machine->measured);
    machine->measured = json_copy(request);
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

static unsigned take_survey(struct machine *machine, struct error *err)
{
    const json_t *known_gpus = machine->survey.gpus ? machine->survey.gpus : machine->earlier_gpus;
    unsigned code = driver_attach(&machine->driver, err);
    return code == NV_OK ? survey_take(&machine->driver.nvml, machine->proc, known_gpus, &machine->survey, err) : code;
}

static void log_unread(const json_t *unread)
{
    tree_each_item (card, unread)
        log_warn("cannot read a card", "index", tree_scalar_text(tree_get(card, "index")), "error",
                 tree_text(card, "reason"));
}

static enum next_step restart(struct error *why, const char *reason)
{
    error_format(why, "%s", reason);
    return STEP_RESTART;
}

static enum next_step survey(struct machine *machine, struct error *why)
{
    json_auto_t *was_unread = json_incref(machine->survey.unread);
    json_auto_t *was_restricted = json_incref(machine->survey.restricted);
    unsigned code = take_survey(machine, why);
    machine->next_survey_ms = clock_ms() + SURVEY_PERIOD_MS;
    if (code != NV_OK) {
        detach(machine);
        return driver_judge_failure(&machine->driver, machine->proc, code, why);
    }
    machine->driver.has_worked = true;
    machine->driver.awaited = (struct error){0};
    heed_driver_version(machine);
    if (!json_equal(was_unread, machine->survey.unread))
        log_unread(machine->survey.unread);
    measure_usage(machine, false);
    if (has_unheard_card(machine)) {
        health_stop(&machine->driver.nvml, &machine->health);
        health_listen(&machine->driver.nvml, &machine->survey, &machine->health);
    }
    const json_t *restricted = machine->survey.restricted;
    if (was_restricted && json_object_size(restricted) && !json_equal(was_restricted, restricted))
        return restart(why, "a card's slices have changed, and this container cannot see new ones");
    return STEP_GO_ON;
}

/* Whether a change is under way, for which it has let go of the driver. */
static bool stands_aside(struct machine *machine, json_t *labels)
{
    const char *upgrade = driver_upgrade_label(labels), *mig_change = mig_change_label(labels);
    if (!upgrade && !mig_change)
        return false;
    detach(machine);
    if (upgrade && !machine->saw_upgrade)
        log_info("letting go of the driver for its upgrade", "label", upgrade);
    if (mig_change && !machine->saw_mig_change)
        log_info("letting go of the driver for a MIG change", "label", mig_change);
    machine->saw_upgrade |= upgrade != NULL;
    machine->saw_mig_change |= mig_change != NULL;
    return true;
}

enum next_step machine_poll(struct machine *machine, const json_t *node, struct error *why)
{
    if (!machine->faults)
        recall(machine, node);
    heed_clearance(machine, node);
    if (machine->health.events)
        health_collect(&machine->driver.nvml, &machine->health, machine->faults);
    if (stands_aside(machine, tree_get(node, "metadata", "labels")))
        return STEP_GO_ON;
    if (machine->saw_upgrade)
        return restart(why, "the driver upgrade has ended, and this container has the old library");
    if (machine->saw_mig_change) {
        /* The node takes pods again, so slices that are gone must not stay listed until the next container runs. */
        survey(machine, why);
        return restart(why, "the MIG change has ended, and this container has the old devices");
    }
    heed_request(machine, node);
    return clock_ms() < machine->next_survey_ms ? STEP_GO_ON : survey(machine, why);
}

json_t *machine_read_once(struct machine *machine, struct error *err)
{
    if (take_survey(machine, err) != NV_OK)
        return NULL;
    json_t *document = inventory_document(machine->survey.gpus, machine->survey.unread);
    if (*machine->driver.version)
        json_object_set_new(document, "driver", json_string(machine->driver.version));
    return document;
}

/* With no card to list, only this outdates an inventory that has some: an agent wrote it, and the driver shows a card
 * in MIG mode without the slices that it had. */
static bool may_replace(const struct survey *survey, const json_t *node)
{
    if (json_array_size(survey->gpus))
        return true;
    json_auto_t *written = inventory_on(node);
    return !json_array_size(tree_get(written, "gpus")) ||
           (tree_get(written, "bootID") && json_object_size(survey->restricted));
}

json_t *machine_inventory(const struct machine *machine, const json_t *node)
{
    if (!machine->survey.gpus || !may_replace(&machine->survey, node))
        return NULL;
    json_auto_t *gpus = json_deep_copy(machine->survey.gpus);
    json_t *document = inventory_document(gpus, machine->survey.unread);
    tree_each_item (gpu, gpus) {
        const char *reason = faults_reason(machine->faults, tree_text(gpu, "uuid"));
        if (reason)
            gpu_set_unhealthy(gpu, reason);
    }
    json_object_update_new(document, json_pack("{s:O, s:O*, s:O*}", "bootID", machine->boot_id, "driver",
                                               machine->driver_version, "faultsCleared", machine->clearance));
    faults_write(machine->faults, document);
    return document;
}

void machine_free(struct machine *machine)
{
    detach(machine);
    survey_free(&machine->survey);
    json_t *owned[] = {machine->boot_id,   machine->earlier_gpus, machine->faults,  machine->driver_version,
                       machine->clearance, machine->usage,        machine->measured};
    for (size_t i = 0; i < ARRAY_LEN(owned); i++)
        json_decref(owned[i]);
}
