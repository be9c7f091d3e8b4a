#include "extender/controllers/controllers.h"

const struct controller controllers[] = {
    {expire_step, 1, false}, {settle_step, 2, true},      {wake_step, 2, true},   {nominate_step, 4, true},
    {preempt_step, 1, true}, {reservation_step, 2, true}, {borrow_step, 1, true}, {overuse_step, 1, true},
};
const size_t controller_count = ARRAY_LEN(controllers);
