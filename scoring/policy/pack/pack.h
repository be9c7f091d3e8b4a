/* scoring/policy/pack/pack.h: the default policy. It learns which requests are common (mix.h), values each node's free
 * room by how much of it such pods could use (value.h) and how scarce it is (prices.h), and puts a pod where
 *     cost = value of the room before - value of the room after
 * is least. So a small pod fills a leftover, and leaves an empty card to a pod that needs one. */
#pragma once
#include "scoring/policy/policy.h"

struct policy *pack_create(void);
