/* scoring/policy/pack/prices.h: what each kind of room is worth, given the demand for it and how much of it is left. */
#pragma once
#include "scoring/model/cluster.h"
#include "scoring/policy/pack/value.h"

/* The worth of a card's room of this kind, were it not scarce: how much of the workload it holds. */
float worth_of(const struct kind *kind, const struct uses *uses, const struct catalog *catalog);

struct survey {
    float turnover;   /* from 0, if no pod ever leaves, to 1, if as many leave as arrive */
    bool force;       /* otherwise prices are left alone while all are nearly right */
    bool changed;     /* filled in */
    float free_cards; /* filled in */
};

void prices_set(struct prices *prices, const struct cluster *cluster, const struct mix *mix, struct survey *survey);
