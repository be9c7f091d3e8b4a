/* scoring/policy/pack/pack.h: the default policy, which puts a pod where it destroys the least value of the room left.
 */
#pragma once
#include "scoring/policy/policy.h"

struct policy *pack_create(void);
