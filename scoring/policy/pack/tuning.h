/* scoring/policy/pack/tuning.h: the constants of the policy, which are the same for every workload. */
#pragma once

/* Learning. */
#define LEAST_PODS 100.0F      /* until so many have been seen, best fit places pods on gpupack's own devices */
#define WINDOW_PODS 4000.0F    /* older pods fade away */
#define DRIFT_TO_RELEARN 0.08F /* the share of the mix that must have moved */
#define HALF_TRUST_PODS 20.0F  /* after so many, what was learnt counts as much as best fit's guess */
#define TURNOVER_EVENTS 200.0F /* arrivals and departures over which turnover is averaged */
#define PRICE_TOLERANCE 0.03F  /* smaller changes are not worth losing the cached costs */

/* Leftovers on a card. */
#define IMPATIENCE 0.006F         /* the chance, at each arrival, that a leftover gets no further offers */
#define HORIZON_CARDS 2.0F        /* adds to it as the cluster's free cards run out */
#define GUESS_CURVE 0.2F          /* how far below its size best fit's guess puts a small leftover */
#define SURPLUS_DISCOUNT 0.5F     /* times the square of leftovers over the demand that fits them */
#define SURPLUS_LEAST_CARDS 20.0F /* a few leftovers on a few cards are no surplus */

/* CPU and memory. */
#define STARVED_PART 0.9F /* what counts of room that cannot feed even one pod of a class */

/* Scarce room. */
#define SCARCITY 0.03F /* price for each unit of pressure */
#define MOST_PRESSURE 5.0F
#define FULLY_RESTRICTED 0.2F  /* a shape that is shut out of this share of the room exerts all its pressure */
#define SIZE_PREFERENCE 0.001F /* for each doubling of memory, so that the smaller of two like devices goes first */

/* Room for pods that take several devices. */
#define BLOCK_PREMIUM 0.1F   /* for each card, once such room is as scarce as its demand */
#define BLOCK_SAFETY 5.0F    /* spare blocks to keep, in standard deviations of that demand */
#define CONSOLIDATION 0.002F /* times the square of a node's free cards */

/* At full care, which is when pods come and go or cards differ in size. */
#define CARE_SCARCITY 2.0F
#define CARE_TIGHTNESS 1.0F /* for each card's worth that is left beside the pod */
#define CARE_PULL 0.07F     /* towards fuller nodes, for each card's worth that is free */
