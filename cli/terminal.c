#include "cli/terminal.h"

#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

#include "base/json/tree.h"

enum {
    MAX_COLUMNS = 12
};

/* C0 and C1 controls, line separators, and the marks that reorder text. */
static bool acts_on_terminal(wchar_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* Returns the width of what it added. */
static size_t add_escaped(struct buffer *out, const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    size_t width = 0;
    buffer_add_text(out, "");
    while (*text) {
        wchar_t code;
        int length = mbtowc(&code, text, MB_CUR_MAX);
        if (length < 0 || acts_on_terminal(code)) {
            buffer_printf(out, "\\u%04x", length < 0 ? 0xfffd : (unsigned)code);
            width += strlen("\\u0000");
        } else {
            buffer_add(out, text, length);
            width += MAX(wcwidth(code), 0);
        }
        text += MAX(length, 1);
    }
    uselocale(before);
    return width;
}

static void put_line(FILE *file, const char *prefix, const char *text)
{
    AUTO_BUFFER line = {0};
    add_escaped(&line, text);
    fprintf(file, "%s%s\n", prefix, line.data);
}

void terminal_line(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    put_line(stdout, "", must(length < 0 ? NULL : text));
    free(text);
}

void terminal_json(const json_t *tree)
{
    char *text = must(json_dumps(tree, JSON_INDENT(2))), *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));)
        put_line(stdout, "", line);
    free(text);
}

void terminal_table(json_t *rows)
{
    size_t widths[MAX_COLUMNS] = {0}, i, column;
    json_t *row, *cell;
    for (int printing = 0; printing < 2 && json_array_size(rows) > 1; printing++) {
        if (printing)
            puts("");
        json_array_foreach (rows, i, row) {
            json_array_foreach (row, column, cell) {
                AUTO_BUFFER text = {0};
                size_t width = add_escaped(&text, tree_string_or_empty(cell));
                widths[column] = MAX(widths[column], width);
                if (printing && column + 1 < json_array_size(row))
                    printf("%s%*s", text.data, (int)(widths[column] - width + 2), "");
                else if (printing)
                    puts(text.data);
            }
        }
    }
    json_decref(rows);
}

int terminal_fail(const struct error *err)
{
    put_line(stderr, "gpupack: ", err->text);
    return EXIT_FAILURE;
}

int terminal_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    struct error err;
    error_format(&err, "cannot print: %s", strerror(errno));
    return terminal_fail(&err);
}

void terminal_reasons(const json_t *misses)
{
    json_t *rows = json_pack("[[ss]]", "NODES", "REASON");
    tree_each_item (each, tree_get(misses, "reasons"))
        json_array_append_new(
            rows, json_pack("[os]", json_sprintf("%lld", tree_number(each, "nodes")), tree_text(each, "reason")));
    terminal_table(rows);
}
