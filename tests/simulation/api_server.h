/* tests/simulation/api_server.h: the calls that gpupack makes, as the model cluster answers them. */
#pragma once
#include "tests/simulation/feed.h"

struct request_under_way {
    struct request_under_way *next;
    char method[8], path[256];
    json_t *body;
    struct evidence_age evidence;
};

/* Returns the status. The caller frees the reply. */
int api_serve(const struct request_under_way *request, json_t **reply);
/* The pod that the request would bind if it arrived now, or NULL. */
struct model_pod *api_would_bind(const struct request_under_way *request);
/* The caller frees the array. It leaves out pods that have finished. */
json_t *api_list(enum object_kind kind, bool unbound_only);
void api_free(void);
