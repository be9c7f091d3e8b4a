/* api/admission/patch.h: the JSON Patch (RFC 6902) between two trees. */
#pragma once
#include <jansson.h>

/* The operations that turn `before` into `after`, which the caller owns. Empty if the two are equal. */
json_t *patch_between(json_t *before, json_t *after);
