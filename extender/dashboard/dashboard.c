/* The dashboard's files, which the assembler builds into the program. */
#include "extender/service.h"

#define FILE_BYTES(name) ".incbin \"extender/dashboard/" name "\"\n"
#define EMBED(symbol, bytes)                                                                                           \
    __asm__(".pushsection .rodata\n.global " #symbol "\n.hidden " #symbol "\n" #symbol ":\n" bytes                     \
            ".byte 0\n.popsection");                                                                                   \
    extern const char symbol[] /* NOLINT(bugprone-macro-parentheses): a declaration */

EMBED(dashboard_page, FILE_BYTES("index.html"));
EMBED(dashboard_icon, FILE_BYTES("icon.svg"));
EMBED(dashboard_style, FILE_BYTES("dashboard.css"));
/* One plain script, since a browser asks for modules with an Origin header, which the verbs' listener refuses. */
EMBED(dashboard_script, FILE_BYTES("text.js") FILE_BYTES("feed.js") FILE_BYTES("cards.js") FILE_BYTES("list.js")
                            FILE_BYTES("panels.js") FILE_BYTES("main.js"));

static const struct {
    const char *path, *content_type, *text;
} files[] = {
    {"/", "text/html; charset=utf-8", dashboard_page},
    {"/icon.svg", "image/svg+xml", dashboard_icon},
    {"/dashboard.css", "text/css; charset=utf-8", dashboard_style},
    {"/dashboard.js", "text/javascript; charset=utf-8", dashboard_script},
};

int serve_dashboard(struct service *service, const struct http_request *request, struct http_reply *reply,
                    struct error *err)
{
    (void)service;
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        if (strcmp(request->path, files[i].path) != 0)
            continue;
        reply->content_type = files[i].content_type;
        reply->security_policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                                 "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                                 "require-trusted-types-for 'script'";
        buffer_add_text(&reply->body, files[i].text);
        return 0;
    }
    return error_set(err, "the dashboard has no such file");
}
