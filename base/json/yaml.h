/* base/json/yaml.h: YAML, and so JSON too, as jansson trees. */
#pragma once
#include "base/json/scan.h"

/* An array with one tree for each document that is not empty, which the caller owns; or NULL, with the line and column
 * in the error. Plain integers, booleans and nulls are typed; every other scalar is a string. */
json_t *yaml_parse(struct span text, struct error *err);
