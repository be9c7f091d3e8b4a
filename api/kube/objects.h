/* api/kube/objects.h: Kubernetes objects, as the API server sends them, kubectl prints them or people type them. */
#pragma once
#include <jansson.h>

#include "base/json/scan.h"

/* The tree of one object's JSON text, less the bulky fields that gpupack never reads. The caller owns it. */
json_t *object_parse(struct span text, struct error *err);

/* Calls `visit` with each object of a JSON or YAML file, looking inside lists, and stops at its first error.
 * Every object has a kind. Errors name the file and the object. */
typedef int object_visitor(void *context, const char *kind, const json_t *object, struct error *err);
int objects_read(const char *path, object_visitor *visit, void *context, struct error *err);
