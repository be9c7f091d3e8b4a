/* ledger/features.h: the features, each of which keeps its own parts and hears the core's events in this order. */
#pragma once
#include "ledger/core.h"

enum feature_slot {
    HOLDS,
    UNLISTED,
    OFFERS,
    WAKING,
    BUDGETS,
    DEPARTURES,
    BORROWING,
    RESERVATIONS,
    PREEMPTORS,
    PLANNING,
    TICKETS,
    OVERUSE,
    BACKSTOP,
    DRA,
    FAULTS,
    UNWIRED,
};

extern const struct feature holds_feature, unlisted_feature, offers_feature, waking_feature, budgets_feature,
    departures_feature, borrowing_feature, reservations_feature, preemptors_feature, planning_feature, tickets_feature,
    overuse_feature, backstop_feature, dra_feature, faults_feature, unwired_feature;
