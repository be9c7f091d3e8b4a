#include "api/node/node.h"
#include "api/node/report.h"
#include "api/pod/holder.h"
#include "base/json/tree.h"
#include "ledger/borrow.h"
#include "ledger/dra.h"
#include "ledger/views.h"
#include "ledger/waking.h"
#include "tests/support/world.h"

#define HALF "gpupack.io/memory: 8Gi"
#define ALL "gpupack.io/memory: 16Gi"

static struct ledger *one_card(void)
{
    struct ledger *ledger = new_ledger();
    add_managed_node(ledger, "a", (int[]){16384, 0});
    return ledger;
}

/* Returns the pod as the cluster would show it. */
static json_t *bind_new(struct ledger *ledger, const char *uid, const char *limits, struct ticket *ticket)
{
    json_t *pod = pod_with(uid, limits);
    assert_string_equal(filter(ledger, pod, 0), "a");
    assert_int_equal(begin_bind(ledger, pod, "a", ticket), 1);
    return pod;
}

static const char *next_to_wake(struct ledger *ledger)
{
    static struct pod_ref pod;
    for (enum recheck found; (found = waking_recheck(ledger, 0, &pod)) != RECHECK_NONE_DUE;)
        if (found == RECHECK_WAKE)
            return pod.uid;
    return "";
}

TEST(a_hold_ends_and_wakes_the_pod_that_it_kept_out)
{
    AUTO_LEDGER ledger = one_card();
    json_auto_t *first = pod_with("first", ALL), *second = pod_with("second", ALL);
    assert_string_equal(filter(ledger, first, 0), "a");
    assert_string_equal(filter(ledger, second, 1), "");
    ledger_expire(ledger, HOLD_MS - 1);
    assert_string_equal(next_to_wake(ledger), "");
    ledger_expire(ledger, HOLD_MS);
    assert_string_equal(next_to_wake(ledger), "second");
    assert_string_equal(next_to_wake(ledger), "");
}

TEST(a_second_filter_replaces_the_hold)
{
    AUTO_LEDGER ledger = one_card();
    json_auto_t *pod = pod_with("pod", HALF);
    for (int i = 0; i < 3; i++)
        assert_string_equal(filter(ledger, pod, i), "a");
    assert_int_equal(free_mib(ledger, "a", 0), 8192);
}

TEST(a_stale_unbound_event_frees_nothing)
{
    AUTO_LEDGER ledger = one_card();
    struct ticket ticket;
    json_auto_t *bound = bind_new(ledger, "pod", HALF, &ticket), *stale = pod_with("pod", HALF);
    see_pod(ledger, stale);
    ledger_bind_end(ledger, &ticket, OUTCOME_LANDED);
    see_pod(ledger, stale);
    see_pod(ledger, bound);
    assert_int_equal(free_mib(ledger, "a", 0), 8192);
}

TEST(an_unsure_binding_stays_booked_until_settled)
{
    AUTO_LEDGER ledger = one_card();
    struct ticket first, second;
    json_auto_t *pod = bind_new(ledger, "pod", HALF, &first);
    ledger_bind_end(ledger, &first, OUTCOME_UNSURE);
    ledger_expire(ledger, 1000000000);
    assert_true(ledger_take_uncertain(ledger, &second, &(struct pod_ref){0}));
    ledger_bind_end(ledger, &first, OUTCOME_NEVER);
    assert_int_equal(free_mib(ledger, "a", 0), 8192);
    ledger_bind_end(ledger, &second, OUTCOME_NEVER);
    assert_int_equal(free_mib(ledger, "a", 0), 16384);
}

TEST(a_reply_that_comes_after_the_delete_books_nothing)
{
    AUTO_LEDGER ledger = one_card();
    struct ticket ticket;
    json_decref(bind_new(ledger, "pod", HALF, &ticket));
    ledger_pod_gone(ledger, "pod");
    ledger_bind_end(ledger, &ticket, OUTCOME_LANDED);
    assert_int_equal(free_mib(ledger, "a", 0), 16384);
}

TEST(a_list_frees_missing_pods_but_asks_about_those_it_never_saw)
{
    AUTO_LEDGER ledger = one_card();
    struct ticket ticket;
    json_auto_t *old = bind_new(ledger, "old", HALF, &ticket);
    see_pod(ledger, old);
    ledger_pods_listing(ledger);
    json_auto_t *young = bind_new(ledger, "young", "gpupack.io/memory: 1Gi", &ticket);
    ledger_pods_listed(ledger);
    ledger_bind_end(ledger, &ticket, OUTCOME_LANDED);
    assert_int_equal(free_mib(ledger, "a", 0), 15360);
    struct pod_ref doubted;
    assert_true(ledger_take_uncertain(ledger, &ticket, &doubted));
    assert_string_equal(doubted.uid, "young");
    ledger_bind_end(ledger, &ticket, OUTCOME_POD_GONE);
    assert_int_equal(free_mib(ledger, "a", 0), 16384);
}

TEST(editing_the_record_of_a_running_pod_frees_nothing)
{
    AUTO_LEDGER ledger = one_card();
    struct ticket ticket;
    json_auto_t *pod = bind_new(ledger, "pod", HALF, &ticket);
    see_pod(ledger, pod);
    json_object_del(tree_get(pod, "metadata"), "annotations");
    see_pod(ledger, pod);
    assert_int_equal(free_mib(ledger, "a", 0), 8192);
}

TEST(bookings_follow_uuids_through_changes_of_inventory)
{
    AUTO_LEDGER ledger = one_card();
    struct ticket ticket;
    json_auto_t *pod = bind_new(ledger, "pod", HALF, &ticket);
    ledger_node_gone(ledger, "a");
    add_node(ledger, "a", "gpupack.io/managed: 'true'",
             "{uuid: GPU-new, memoryMiB: 16384}, {uuid: GPU-a-0, memoryMiB: 4096}", "");
    assert_int_equal(free_mib(ledger, "a", 0), 16384);
    assert_int_equal(free_mib(ledger, "a", 1), 0);
}

TEST(a_held_card_that_is_cut_into_slices_offers_none)
{
    AUTO_LEDGER ledger = one_card();
    struct ticket ticket;
    json_decref(bind_new(ledger, "pod", HALF, &ticket));
    json_auto_t *next = pod_with("next", "gpupack.io/memory: 1Gi");
    add_node(
        ledger, "a", "gpupack.io/managed: 'true'",
        "{uuid: GPU-a-0, model: A100, memoryMiB: 40960, slices: [{uuid: MIG-1, profile: 1g.5gb, memoryMiB: 4864}]}",
        "");
    assert_string_equal(filter(ledger, next, 0), "");
    ledger_pod_gone(ledger, "pod");
    assert_string_equal(filter(ledger, next, 0), "a");
}

TEST(the_plugin_gets_no_pods_while_ours_hold_its_cards)
{
    AUTO_LEDGER ledger = one_card();
    struct ticket ticket;
    json_decref(bind_new(ledger, "pod", HALF, &ticket));
    json_auto_t *whole = pod_with("whole", "nvidia.com/gpu: 1");
    add_node(ledger, "a", "", NULL, "nvidia.com/gpu: 1");
    assert_string_equal(filter(ledger, whole, 0), "");
    ledger_pod_gone(ledger, "pod");
    assert_string_equal(filter(ledger, whole, 0), "a");
}

TEST(nodes_and_unlisted_pods_that_are_gone_leave_nothing)
{
    AUTO_LEDGER ledger = one_card();
    json_auto_t *pod = pod_with("pod", HALF);
    struct ticket ticket;
    filter(ledger, pod, 0);
    ledger_node_gone(ledger, "a");
    assert_int_equal(begin_bind(ledger, pod, "nowhere", &ticket), -1);
    ledger_expire(ledger, 3600000);
    assert_int_equal(ledger->cluster.by_name.count, 0);
    assert_int_equal(ledger->pods.count, 0);
}

TEST(a_pod_that_wants_a_card_to_itself_gets_the_smallest)
{
    AUTO_LEDGER ledger = new_ledger();
    add_managed_node(ledger, "large", (int[]){81559, 0});
    add_managed_node(ledger, "small", (int[]){15360, 15360, 0});
    json_auto_t *pod = pod_with("pod", "gpupack.io/gpus: 1");
    assert_string_equal(filter(ledger, pod, 0), "small");
}

TEST(an_inventory_key_in_the_wrong_case_closes_the_node)
{
    AUTO_LEDGER ledger = new_ledger();
    add_node(ledger, "a", "gpupack.io/managed: 'true'", "{uuid: GPU-a, memoryMiB: 16384, Healthy: false}", "");
    json_auto_t *pod = pod_with("pod", HALF);
    assert_string_equal(filter(ledger, pod, 0), "");
    assert_contains(node_named(ledger, "a")->inventory->warnings[0], "Healthy must be spelt healthy");
}

TEST(a_node_that_prefers_no_pods_comes_last)
{
    AUTO_LEDGER ledger = new_ledger();
    json_auto_t *node =
        yaml_of("{spec: {taints: [{key: a, effect: PreferNoSchedule}]}, status: {allocatable: {nvidia.com/gpu: 1}}}");
    ledger_node_seen(ledger, "tainted", node_decode(node));
    add_node(ledger, "clean", "", NULL, "nvidia.com/gpu: 2");
    static const char *const order[] = {"clean", "clean", "tainted"};
    for (size_t i = 0; i < ARRAY_LEN(order); i++) {
        json_auto_t *pod = pod_with((char[]){'a' + i, 0}, "nvidia.com/gpu: 1");
        assert_string_equal(filter(ledger, pod, 0), order[i]);
    }
}

/* One card of the plugin's, for which a sharer waits and a holder is being made. */
static struct ledger *making_a_holder(struct loan_task *task)
{
    struct ledger *ledger =
        ledger_create((struct ledger_settings){policy_create(DEFAULT_POLICY), HOLD_MS, .holder_namespace = "own"});
    json_auto_t *node = yaml_of("{metadata: {annotations: {gpupack.io/inventory: '%s', " REPORT_ANNOTATION ": '%s'}},"
                                " status: {allocatable: {nvidia.com/gpu: 1}}}",
                                "{\"version\": 1, \"gpus\": [{\"uuid\": \"GPU-a\", \"memoryMiB\": 16384}]}",
                                "{\"version\": 1, \"pods\": []}");
    ledger_node_seen(ledger, "a", node_decode(node));
    json_auto_t *sharer = pod_with("sharer", HALF);
    assert_string_equal(filter(ledger, sharer, 0), "a");
    assert_int_equal(begin_bind(ledger, sharer, "a", &(struct ticket){0}), BIND_AWAITS_CARD);
    borrow_take_task(ledger, 1, task);
    assert_int_equal(task->action, LOAN_CREATE);
    return ledger;
}

static bool holder_is_booked(struct ledger *ledger, struct loan_task *task, struct ticket *ticket)
{
    struct holder_settings settings = holder_defaults();
    json_auto_t *made = holder_encode(&settings, task->node, task->node_uid, 1, true);
    json_object_set_new(tree_get(made, "metadata"), "namespace", json_string("own"));
    AUTO_POD holder = {0};
    assert_int_equal(pod_decode(made, POD_FROM_CLUSTER, &holder, &(struct error){0}), 0);
    return borrow_holder_made(ledger, task, &holder, 2, ticket);
}

static bool whole_gpu_fits_at(struct ledger *ledger, int64_t now_ms)
{
    json_auto_t *whole = pod_with("whole", "nvidia.com/gpu: 1");
    return *filter(ledger, whole, now_ms);
}

TEST(a_holder_keeps_its_seat_for_as_long_as_its_binding_is_in_doubt)
{
    struct loan_task task;
    struct ticket ticket;
    AUTO_LEDGER ledger = making_a_holder(&task);
    assert_true(holder_is_booked(ledger, &task, &ticket));
    ledger_bind_end(ledger, &ticket, OUTCOME_UNSURE);
    ledger_pod_gone(ledger, "sharer");
    assert_false(whole_gpu_fits_at(ledger, 3600 * 1000));
    ledger_bind_end(ledger, &ticket, OUTCOME_NEVER);
    assert_true(whole_gpu_fits_at(ledger, 3600 * 1000));
}

TEST(a_holder_that_comes_after_its_sharer_has_gone_is_deleted_unbound)
{
    struct loan_task task;
    AUTO_LEDGER ledger = making_a_holder(&task);
    ledger_pod_gone(ledger, "sharer");
    assert_false(holder_is_booked(ledger, &task, &(struct ticket){0}));
    assert_int_equal(ledger_pending_count(ledger), 0);
    assert_true(whole_gpu_fits_at(ledger, 3));
    for (int64_t now_ms = 3; task.action != LOAN_DELETE && now_ms < 10000; now_ms += 100)
        borrow_take_task(ledger, now_ms, &task);
    assert_int_equal(task.action, LOAN_DELETE);
    assert_string_equal(task.pod.namespace, "own");
}

/* Two cards, of which a plugin pod has one. The report says nothing of that pod, so either may be the free one. */
static void see_two_cards(struct ledger *ledger, const char *reported_pods)
{
    json_auto_t *node = yaml_of("{metadata: {annotations: {gpupack.io/inventory: '%s', " REPORT_ANNOTATION
                                ": '{\"version\": 1, \"pods\": [%s]}'}}, status: {allocatable: {nvidia.com/gpu: 2}}}",
                                "{\"version\": 1, \"gpus\": [{\"uuid\": \"GPU-a\", \"memoryMiB\": 16384},"
                                " {\"uuid\": \"GPU-b\", \"memoryMiB\": 16384}]}",
                                reported_pods);
    ledger_node_seen(ledger, "a", node_decode(node));
}

TEST(a_borrowed_card_goes_to_the_pod_that_waited_for_it_whichever_card_it_is)
{
    for (const char *card = "ab"; *card; card++) {
        AUTO_LEDGER ledger =
            ledger_create((struct ledger_settings){policy_create(DEFAULT_POLICY), HOLD_MS, .holder_namespace = "own"});
        see_two_cards(ledger, "");
        struct ticket ticket;
        json_decref(bind_new(ledger, "whole", "nvidia.com/gpu: 1", &ticket));
        json_auto_t *first = pod_with("first", ALL), *second = pod_with("second", ALL);
        assert_string_equal(filter(ledger, first, 0), "a");
        assert_int_equal(begin_bind(ledger, first, "a", &ticket), BIND_AWAITS_CARD);

        struct holder_settings settings = holder_defaults();
        json_auto_t *holder = holder_encode(&settings, "a", "", 1, true);
        json_object_set_new(tree_get(holder, "metadata"), "namespace", json_string("own"));
        json_object_set_new(tree_get(holder, "spec"), "nodeName", json_string("a"));
        see_pod(ledger, holder);
        json_auto_t *report = json_sprintf("{\"namespace\": \"own\", \"name\": \"%s\", \"devices\": [\"GPU-%c\"]}",
                                           tree_text(holder, "metadata", "name"), *card);
        see_two_cards(ledger, json_string_value(report));

        assert_string_equal(filter(ledger, second, 1), "");
        assert_int_equal(begin_bind(ledger, first, "a", &ticket), BIND_BEGUN);
    }
}

TEST(a_node_stays_closed_while_its_dra_driver_may_be_restarting)
{
    AUTO_LEDGER ledger = new_ledger();
    add_managed_node(ledger, "a", (int[]){16384, 0});
    json_auto_t *pod = pod_with("sharer", HALF);
    for (int64_t minute = 0; minute <= 9; minute += 9) {
        dra_seen(ledger, DRA_SLICE, 1, "a", (struct dra_facts){.device_count = 1, .devices = NEW(struct dra_device)});
        assert_string_equal(filter(ledger, pod, minute * 60000), "");
        dra_seen(ledger, DRA_SLICE, 1, "", (struct dra_facts){0});
        assert_string_equal(filter(ledger, pod, minute * 60000 + 1), "");
    }
    assert_string_equal(filter(ledger, pod, 18 * 60000), "");
    assert_string_equal(filter(ledger, pod, 20 * 60000), "a");
    assert_false(dra_has_nodes(ledger));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_that_prefers_no_pods_comes_last),
        cmocka_unit_test(a_pod_that_wants_a_card_to_itself_gets_the_smallest),
        cmocka_unit_test(an_inventory_key_in_the_wrong_case_closes_the_node),
        cmocka_unit_test(a_hold_ends_and_wakes_the_pod_that_it_kept_out),
        cmocka_unit_test(a_second_filter_replaces_the_hold),
        cmocka_unit_test(a_stale_unbound_event_frees_nothing),
        cmocka_unit_test(an_unsure_binding_stays_booked_until_settled),
        cmocka_unit_test(a_reply_that_comes_after_the_delete_books_nothing),
        cmocka_unit_test(a_list_frees_missing_pods_but_asks_about_those_it_never_saw),
        cmocka_unit_test(editing_the_record_of_a_running_pod_frees_nothing),
        cmocka_unit_test(bookings_follow_uuids_through_changes_of_inventory),
        cmocka_unit_test(a_held_card_that_is_cut_into_slices_offers_none),
        cmocka_unit_test(the_plugin_gets_no_pods_while_ours_hold_its_cards),
        cmocka_unit_test(nodes_and_unlisted_pods_that_are_gone_leave_nothing),
        cmocka_unit_test(a_holder_keeps_its_seat_for_as_long_as_its_binding_is_in_doubt),
        cmocka_unit_test(a_holder_that_comes_after_its_sharer_has_gone_is_deleted_unbound),
        cmocka_unit_test(a_borrowed_card_goes_to_the_pod_that_waited_for_it_whichever_card_it_is),
        cmocka_unit_test(a_node_stays_closed_while_its_dra_driver_may_be_restarting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
