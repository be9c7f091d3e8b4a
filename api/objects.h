/* api/objects.h: Kubernetes objects in a file, as kubectl prints them or people type them. */
#pragma once
#include <jansson.h>

#include "api/base/error.h"

/* Calls `visit` with each object of a JSON or YAML file, looking inside lists, and stops at its first error.
 * Every object has a kind. Errors name the file and the object. */
typedef int object_visitor(void *context, const char *kind, const json_t *object, struct error *err);
int objects_read(const char *path, object_visitor *visit, void *context, struct error *err);
