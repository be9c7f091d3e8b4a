#include "extender/serve/service.h"

int serve_preempt(struct service *service, const struct http_request *request, struct http_reply *reply,
                  struct error *err)
{
    (void)service, (void)request, (void)reply;
    return error_set(err, "not built");
}
