"""For each check of the simulation, a bug in the product that it must catch."""

from typing import NamedTuple


class Edit(NamedTuple):
    file: str
    right: str
    wrong: str


class Bug(NamedTuple):
    name: str
    message: str  # a pattern, for the check that must fail
    edits: tuple[Edit, ...]


def bug(name: str, message: str, *edits: Edit) -> Bug:
    return Bug(name, message, edits)


def falsify(file: str, condition: str) -> Edit:
    return Edit(file, condition, "false")


BINDING, LEDGER, BORROW = "ledger/binding.c", "ledger/ledger.c", "ledger/borrow.c"
VICTIMS, PREEMPTORS = "ledger/victims.c", "ledger/preemptors.c"
LEADER, PREEMPT = "extender/leader/leader.c", "extender/controllers/preempt.c"
EQUALS_ARE_VICTIMS = Edit(
    VICTIMS,
    "if (other->priority >= asked->preemptor->priority ||",
    "if (other->priority > asked->preemptor->priority ||",
)

BOOKING = [
    bug(
        "an unsure Binding is freed",
        "may yet be bound",
        Edit(
            "ledger/tickets.c", "switch (outcome) {", "switch (outcome == OUTCOME_UNSURE ? OUTCOME_NEVER : outcome) {"
        ),
    ),
    bug(
        "a stale event that a pod is unbound is believed",
        "is bound to .* not booked there",
        Edit(
            LEDGER,
            "entry_listed(ledger, entry);",
            "entry_listed(ledger, entry);"
            "if (!*pod->node_name && state_is_committed(entry->state)) entry_release(ledger, entry);",
        ),
    ),
    bug(
        "bind does not check again for room",
        "is overbooked",
        Edit(BINDING, "scratch_copy(&trial, node);", "scratch_copy(&trial, node); node_clear(&trial.node);"),
    ),
    bug(
        "a list frees no pod that it lacks",
        "has leaked",
        Edit(LEDGER, "entry_remove(ledger, gone[i]);", ";"),
    ),
    bug(
        "a node that returns is taken to be empty",
        "miscounts",
        Edit(
            "ledger/core.c",
            "node_recount(ledger, node);\n    node_gained",
            "cluster_changed(&ledger->cluster, node); node_gained",
        ),
    ),
    bug(
        "a refused pod is never woken",
        "is stuck, though it fits",
        Edit("ledger/waking.c", "if (!entry->needs || entry->terminating)", "if (true)"),
    ),
    bug(
        "a nomination is never withdrawn",
        "is still nominated",
        Edit("ledger/planning.c", "list = &plans->withdrawing;", "list = NULL;"),
    ),
]

LEADING = [
    bug(
        "the fence changes no pod",
        "may yet be bound",
        Edit("extender/leader/fence.c", "fence_pod(service, &task->ref, &term, outwaited)", "true"),
    ),
    bug(
        "a new leader does not list nodes again",
        "nodes are from before its term",
        Edit(LEADER, "state->listed[TERM_NODES] == state->held", "true"),
    ),
    bug(
        "a leader writes on after its lease has lapsed",
        "two replicas lead",
        Edit(LEADER, "clock_ms() < state->valid_until_ms", "true"),
    ),
]

PREEMPTING = [
    bug("pods of equal priority are evicted", "the preemptor is no more urgent", EQUALS_ARE_VICTIMS),
    bug("/preempt adds pods of equal priority", "is no less urgent than", EQUALS_ARE_VICTIMS),
    bug(
        "an offer holds for ever, whatever becomes of the node",
        "does not select its node",
        Edit(PREEMPTORS, "return preemptor && now_ms < preemptor->fresh_until_ms &&", "return preemptor ||"),
    ),
    bug(
        "several victims are not counted against the budget that they share",
        "the preemptor could not then run there",
        falsify(VICTIMS, "keep_one_over_budget(ledger, hunt, out, turn)"),
        Edit(PREEMPTORS, "if (drawn > budget->allowed)", "if (false)"),
    ),
    bug(
        "the reservation is not recorded",
        "no waiting pod has room reserved",
        Edit(PREEMPT, "&preemption->pod, preemption->node);", "&preemption->pod, NULL);"),
    ),
    bug(
        "the search settles for the first node that will do",
        "had a cheaper way",
        Edit(
            PREEMPTORS,
            "if (victims_find(ledger, &query, &victims)) {",
            "if (!search->found && victims_find(ledger, &query, &victims)) {",
        ),
    ),
    bug(
        "budgets are not counted, nor evictions tried first",
        "breaks a budget",
        Edit("ledger/budgets.c", "!budgets->by_key.count", "true"),
        Edit("extender/controllers/eviction.c", "if (!pod_evict(service, &pods.each[i], true, deadline_ms))", "if (0)"),
    ),
    bug(
        "/preempt frees no device",
        "gives up pods on .* could not then run",
        Edit("extender/verbs/preempt.c", "i < proposal->added.count; i++", "false; i++"),
    ),
    bug(
        "a blocked pod does not notice that a budget has eased",
        "is stuck, though it could preempt",
        Edit(PREEMPTORS, "preemptor->blocked = hindrances & HINDERED_BY_BUDGET;", "preemptor->blocked = false;"),
    ),
    bug(
        "a lapsed reservation is never erased",
        "is still reserved for",
        falsify(PREEMPT, "review == REVIEW_ERASE"),
    ),
]

BORROWING = [
    bug(
        "a sharer is bound before its card is borrowed",
        "a card that no holder has, and a plugin pod does",
        Edit(BINDING, "loans_keep_open_only(&trial.node);", ";"),
    ),
    bug(
        "a holder takes no seat until it has a card",
        "a seat that a holder has",
        Edit("scoring/model/loans.c", "+ MAX(node->missing_holders, 0) -", "- node->coming_holders -"),
    ),
    bug(
        "a node with a lost card stays open",
        "the plugin may give it a sharer's card",
        falsify("scoring/model/loans.c", "loans_is_lost(device)"),
    ),
    bug(
        "a terminating sharer does not keep its holder",
        "deleted under its sharer",
        Edit(
            BORROW,
            "if (shares(look->node, entry, device))",
            "if (!entry->terminating && shares(look->node, entry, device))",
        ),
    ),
    bug(
        "a lost holder is taken for a lost card",
        "no other pod has its card",
        Edit(BORROW, "? rival_for(look, device) : NULL", "? entry : NULL"),
        falsify("extender/controllers/borrow.c", "!rival_has_card(service, task)"),
    ),
    bug(
        "a sharer stays on a card that another pod has",
        "left on a card that a plugin pod has",
        Edit("extender/controllers/borrow.c", "!rival_has_card(service, task)", "true"),
    ),
    bug(
        "a lost card is not borrowed again",
        "is not borrowed again",
        Edit(BORROW, "return lender->recovering ||", "return"),
    ),
    bug("a holder that nobody will bind is kept", "is left unbound", Edit(BORROW, ">= CALL_MS) &&", "< 0) &&")),
    bug("an idle holder is kept", "is left idle", falsify(BORROW, "idle_ms >= IDLE_MS")),
    bug(
        "holders that have ended are not swept",
        "has ended, and is left behind",
        Edit("extender/controllers/borrow.c", "        sweep_ended_holders(service);", ";"),
    ),
]

BUGS = [*BOOKING, *LEADING, *PREEMPTING, *BORROWING]
