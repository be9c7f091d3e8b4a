#include "cli/simulate/trace.h"

#include <csv.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/key_map.h"
#include "scoring/model/inventory.h"

enum {
    MAX_FILE_BYTES = 256 << 20,
    MAX_POD_CARDS = 1024,
    MAX_AMOUNT = 1000000000,
    ABSENT = -1,
};

enum column {
    COLUMN_CPU,
    COLUMN_MEMORY,
    COLUMN_CARDS,
    COLUMN_GPU_MILLI,
    COLUMN_MODELS,
    COLUMN_NODE_NAME,
    COLUMN_COUNT,
    FIRST_OPTIONAL_COLUMN = COLUMN_MODELS,
};

static const struct format {
    const char *what;
    const char *columns[COLUMN_COUNT];
    int64_t most_cards;
    size_t longest_models;
} formats[] = {
    [TRACE_NODES] = {"node", {"cpu_milli", "memory_mib", "gpu", NULL, "model", "sn"}, MAX_CARDS, MODEL_SIZE - 1},
    [TRACE_PODS] = {"pod", {"cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec"}, MAX_POD_CARDS, 1024},
};

struct reader {
    enum trace_kind kind;
    const struct format *format;
    struct trace trace;
    struct error *err;
    bool failed;
    size_t line, row_line; /* being read, and where the row began */
    size_t header_width;   /* 0 until the header is read */
    long positions[COLUMN_COUNT];
    struct key_map node_names;
    struct buffer texts; /* the row's fields, each ended by NUL */
    size_t width, *starts;
};

static const char *field(const struct reader *reader, size_t position)
{
    return reader->texts.data + reader->starts[position];
}

static const char *cell(const struct reader *reader, enum column column)
{
    return reader->positions[column] == ABSENT ? "" : field(reader, reader->positions[column]);
}

static long find_field(const struct reader *reader, const char *name, size_t from)
{
    for (size_t i = from; name && i < reader->width; i++)
        if (strcasecmp(field(reader, i), name) == 0)
            return (long)i;
    return ABSENT;
}

static int missing_column(const struct reader *reader, const char *name)
{
    const struct format *other = &formats[reader->kind == TRACE_NODES ? TRACE_PODS : TRACE_NODES];
    if (find_field(reader, other->columns[COLUMN_CARDS], 0) != ABSENT &&
        find_field(reader, reader->format->columns[COLUMN_CARDS], 0) == ABSENT)
        return error_set(reader->err, "no column \"%s\"; this looks like a %s list, so are the two files swapped?",
                         name, other->what);
    if (strpbrk(field(reader, 0), ";\t"))
        return error_set(reader->err, "no column \"%s\"; separate columns with commas, not semicolons or tabs", name);
    return error_set(reader->err, "no column \"%s\"; the first line must name the columns", name);
}

/* Whether at most one character is added, lost or changed, or two neighbours are swapped. */
static bool is_near(const char *a, const char *b)
{
    while (*a && strncasecmp(a, b, 1) == 0)
        a++, b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= 1;
    bool swapped = strncasecmp(a, b + 1, 1) == 0 && strncasecmp(a + 1, b, 1) == 0 && strcasecmp(a + 2, b + 2) == 0;
    return swapped || strcasecmp(a + 1, b) == 0 || strcasecmp(a, b + 1) == 0 || strcasecmp(a + 1, b + 1) == 0;
}

/* Ignoring a misspelt column of models would change every figure. */
static int refuse_misspelt_models(const struct reader *reader)
{
    const char *name = reader->format->columns[COLUMN_MODELS];
    for (size_t i = 0; i < reader->width; i++) {
        if (!is_near(field(reader, i), name))
            continue;
        AUTO_BUFFER found = {0};
        buffer_add_quoted(&found, field(reader, i));
        return error_set(reader->err, "column %s looks like a misspelling of \"%s\"; correct it, or name it otherwise",
                         found.data, name);
    }
    return 0;
}

static int read_header(struct reader *reader)
{
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        const char *name = reader->format->columns[i];
        long position = reader->positions[i] = find_field(reader, name, 0);
        if (name && position == ABSENT && i < FIRST_OPTIONAL_COLUMN)
            return missing_column(reader, name);
        if (position != ABSENT && find_field(reader, name, position + 1) != ABSENT)
            return error_set(reader->err, "there are two columns \"%s\"", name);
    }
    reader->header_width = reader->width;
    reader->trace.has_models_column = reader->positions[COLUMN_MODELS] != ABSENT;
    return reader->trace.has_models_column ? 0 : refuse_misspelt_models(reader);
}

static int blame_cell(const struct reader *reader, enum column column)
{
    AUTO_BUFFER value = {0};
    char *start = must(strndup(cell(reader, column), MODEL_SIZE));
    buffer_add_quoted(&value, start);
    free(start);
    return error_wrap(reader->err, "column %s: %s", reader->format->columns[column], value.data);
}
#define bad_cell(reader, column, ...) (error_format((reader)->err, __VA_ARGS__), blame_cell((reader), (column)))

/* Data frames write whole numbers as "8.0" or "1e+05", whereas "4.000" may mean four thousand. */
static int read_number(const struct reader *reader, enum column column, int64_t most, int64_t *out)
{
    const char *text = cell(reader, column), *point = strchr(text, '.');
    char *end;
    double number = strtod(text, &end);
    bool decimal = end > text && !*end && !text[strspn(text, "0123456789.eE+")];
    bool ambiguous = point && strlen(point) == strlen(".000") && !strpbrk(point, "eE");
    if (!decimal || ambiguous || number > (double)most || number != floor(number))
        return bad_cell(reader, column, "must be a whole number from 0 to %" PRId64 ", in plain digits", most);
    *out = (int64_t)number;
    return 0;
}

static int read_share(const struct reader *reader, struct trace_row *row)
{
    if (read_number(reader, COLUMN_GPU_MILLI, MILLI_PER_CARD, &row->gpu_milli) < 0)
        return -1;
    if (row->gpu_milli % MILLI_PER_PERCENT)
        return bad_cell(reader, COLUMN_GPU_MILLI, "must be a multiple of 10, since compute is booked in percent");
    if (!row->cards != !row->gpu_milli)
        return bad_cell(reader, COLUMN_GPU_MILLI, "must be 0 exactly when num_gpu is, and num_gpu is %" PRId64,
                        row->cards);
    return 0;
}

static int read_models(const struct reader *reader, struct trace_row *row)
{
    const char *text = cell(reader, COLUMN_MODELS);
    size_t length = 0;
    while (text[length] >= ' ' && text[length] <= '~')
        length++;
    if (text[length] || length > reader->format->longest_models)
        return bad_cell(reader, COLUMN_MODELS, "must be at most %zu printable ASCII characters",
                        reader->format->longest_models);
    row->models = must(strdup(text));
    for (char *bar = row->models; reader->kind == TRACE_PODS && (bar = strchr(bar, '|'));)
        *bar = ',';
    return 0;
}

static int note_node_name(struct reader *reader)
{
    const char *name = cell(reader, COLUMN_NODE_NAME);
    if (!*name)
        return 0;
    if (strcasecmp(name, "total") == 0 || strcasecmp(name, "grand total") == 0)
        return bad_cell(reader, COLUMN_NODE_NAME, "looks like a sum of the other rows; delete the row or rename it");
    const struct key_slot *earlier = key_map_find(&reader->node_names, key_of(name));
    if (earlier)
        return bad_cell(reader, COLUMN_NODE_NAME, "is already on line %zu", (size_t)earlier->index);
    key_map_add(&reader->node_names, key_of(name))->index = reader->row_line;
    return 0;
}

static int read_row(struct reader *reader)
{
    if (reader->width != reader->header_width)
        return error_set(reader->err, "has %zu fields, but the header has %zu", reader->width, reader->header_width);
    struct trace_row row = {.line = reader->row_line};
    if (read_number(reader, COLUMN_CPU, MAX_AMOUNT, &row.cpu_milli) < 0 ||
        read_number(reader, COLUMN_MEMORY, MAX_AMOUNT, &row.memory_mib) < 0 ||
        read_number(reader, COLUMN_CARDS, reader->format->most_cards, &row.cards) < 0 ||
        (reader->kind == TRACE_PODS ? read_share(reader, &row) : note_node_name(reader)) < 0 ||
        read_models(reader, &row) < 0)
        return -1;
    *APPEND(reader->trace.rows, reader->trace.count) = row;
    return 0;
}

static void on_field(void *bytes, size_t length, void *context)
{
    struct reader *reader = context;
    *APPEND(reader->starts, reader->width) = reader->texts.length;
    buffer_add(&reader->texts, length ? bytes : "", length);
    buffer_add(&reader->texts, "", 1);
}

static void on_row_end(int terminator, void *context)
{
    (void)terminator;
    struct reader *reader = context;
    bool blank = reader->texts.length == reader->width;
    if (!blank && !reader->failed)
        reader->failed = (reader->header_width ? read_row(reader) : read_header(reader)) < 0;
    reader->texts.length = reader->width = 0;
    if (!reader->failed)
        reader->row_line = reader->line + 1;
}

static size_t line_length(const char *text, size_t length)
{
    for (size_t i = 0; i + 1 < length; i++)
        if (text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n'))
            return i + 1;
    return length;
}

/* libcsv counts no lines, so it gets them one at a time. */
static int read_lines(struct reader *reader, struct csv_parser *parser, const char *text, size_t length)
{
    const char *bad_quote = "a quote is misplaced or never closed; quote whole fields, and separate them with commas";
    for (size_t at = 0, size; at < length && !reader->failed; at += size) {
        size = line_length(text + at, length - at);
        reader->line++;
        if (memchr(text + at, '\0', size))
            return error_set(reader->err, "holds a NUL byte; save the file as plain UTF-8 text");
        if (csv_parse(parser, text + at, size, on_field, on_row_end, reader) != size)
            return error_set(reader->err, "%s", bad_quote);
    }
    if (!reader->failed && csv_fini(parser, on_field, on_row_end, reader) != 0)
        return error_set(reader->err, "%s", bad_quote);
    return reader->failed ? -1 : 0;
}

static int check_has_gpus(const struct reader *reader)
{
    for (size_t i = 0; i < reader->trace.count; i++)
        if (reader->trace.rows[i].cards)
            return 0;
    if (!reader->trace.count)
        return error_set(reader->err, "it lists no %s", reader->format->what);
    return error_set(reader->err, "column %s is 0 for every %s, so there is no GPU %s to simulate",
                     reader->format->columns[COLUMN_CARDS], reader->format->what,
                     reader->kind == TRACE_PODS ? "demand" : "capacity");
}

int trace_parse(const char *text, size_t length, enum trace_kind kind, struct trace *out, struct error *err)
{
    struct reader reader = {.kind = kind, .format = &formats[kind], .err = err, .row_line = 1};
    size_t mark = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    int result = read_lines(&reader, &parser, text + mark, length - mark) < 0
                     ? error_wrap(err, "line %zu", reader.row_line)
                     : check_has_gpus(&reader);
    csv_free(&parser);
    key_map_free(&reader.node_names);
    buffer_free(&reader.texts);
    free(reader.starts);
    if (result < 0)
        trace_free(&reader.trace);
    else
        *out = reader.trace;
    return result;
}

int trace_read(const char *path, enum trace_kind kind, struct trace *out, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (buffer_add_file(&text, path, MAX_FILE_BYTES, err) < 0)
        return -1;
    return trace_parse(text.data ? text.data : "", text.length, kind, out, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

void trace_free(struct trace *trace)
{
    for (size_t i = 0; i < trace->count; i++)
        free(trace->rows[i].models);
    free(trace->rows);
    *trace = (struct trace){0};
}
