#include "base/json/yaml.h"

#include <stdio.h>
#include <stdlib.h>
#include <yaml.h>

/* Aliases share their value, but whoever walks the tree pays for each use. So the input is weighed as if they were
 * written out, and may grow only so much. */
enum {
    VALUE_WEIGHT_BYTES = 16,
    MAX_GROWTH = 100,
    FREE_WEIGHT_BYTES = 16 * MIB,
};

struct reader {
    struct span text;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors; /* name: [value, its weight, its height] */
    int64_t weight_bytes;
    int deepest; /* the most levels open at once since the current value began */
    struct error *err;
};

static int fail_at(struct reader *reader, yaml_mark_t mark, const char *cause)
{
    return error_set(reader->err, "%s at line %zu, column %zu", cause, mark.line + 1, mark.column + 1);
}

static int fail(struct reader *reader, const char *cause)
{
    return fail_at(reader, reader->event.start_mark, cause);
}

static int fail_naming(struct reader *reader, const char *cause, const yaml_char_t *name)
{
    struct error named;
    error_format(&named, "%s \"%.200s\"", cause, (const char *)name);
    return fail(reader, named.text);
}

static int advance(struct reader *reader)
{
    yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(parser, &reader->event))
        return 0;
    /* For a fault in the encoding, libyaml gives only an offset. */
    yaml_mark_t mark = parser->problem_mark;
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < MIN(parser->problem_offset, reader->text.length);
         i++) {
        bool line_ends = reader->text.start[i] == '\n';
        mark.line += line_ends;
        mark.column = line_ends ? 0 : mark.column + 1;
    }
    return fail_at(reader, mark, parser->problem ? parser->problem : "out of memory");
}

static json_t *typed_scalar(const char *text)
{
    if (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"))
        return json_null();
    if (!strcasecmp(text, "true") || !strcasecmp(text, "false"))
        return json_boolean(!strcasecmp(text, "true"));
    /* Only what would be written back the same is a number: 007 and 1e3 keep their spelling. */
    char spelling[32];
    long long number = strtoll(text, NULL, 10);
    snprintf(spelling, sizeof spelling, "%lld", number);
    return strcmp(spelling, text) == 0 ? must(json_integer(number)) : NULL;
}

static json_t *read_scalar(struct reader *reader)
{
    const yaml_event_t *event = &reader->event;
    const char *text = (const char *)event->data.scalar.value, *tag = (const char *)event->data.scalar.tag;
    bool may_be_typed = tag ? !strcmp(tag, YAML_INT_TAG) || !strcmp(tag, YAML_BOOL_TAG) || !strcmp(tag, YAML_NULL_TAG)
                            : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    json_t *typed = may_be_typed ? typed_scalar(text) : NULL;
    reader->weight_bytes += event->data.scalar.length;
    return typed ? typed : must(json_stringn_nocheck(text, event->data.scalar.length));
}

static int reach_depth(struct reader *reader, int depth)
{
    reader->deepest = MAX(reader->deepest, depth);
    return depth > SCAN_MAX_DEPTH ? fail(reader, "nesting deeper than 200") : 0;
}

static int read_alias(struct reader *reader, int depth, json_t **value)
{
    const json_t *anchor = json_object_get(reader->anchors, (const char *)reader->event.data.alias.anchor);
    if (!anchor)
        return fail_naming(reader, "unknown anchor", reader->event.data.alias.anchor);
    *value = json_incref(json_array_get(anchor, 0));
    reader->weight_bytes += json_integer_value(json_array_get(anchor, 1));
    if (reader->weight_bytes > FREE_WEIGHT_BYTES + MAX_GROWTH * (int64_t)reader->text.length)
        return fail(reader, "aliases expand the input more than 100 times");
    return reach_depth(reader, depth + json_integer_value(json_array_get(anchor, 2)));
}

static int read_value(struct reader *reader, int depth, json_t **value);

static int read_sequence(struct reader *reader, int depth, json_t *array)
{
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return 0;
        json_auto_t *element = NULL;
        if (read_value(reader, depth, &element) < 0)
            return -1;
        json_array_append(array, element);
    }
    return -1;
}

/* A mapping's own keys win over merged ones, and earlier sources over later ones. */
static int merge(json_t *object, json_t *sources)
{
    if (!json_is_array(sources))
        return json_object_update_missing(object, sources);
    for (size_t i = 0; i < json_array_size(sources); i++)
        if (json_object_update_missing(object, json_array_get(sources, i)) < 0)
            return -1;
    return 0;
}

/* Reads a key and its value into the object, or into *sources if the key is `<<`. */
static int read_member(struct reader *reader, int depth, json_t *object, json_t **sources)
{
    const yaml_event_t *event = &reader->event;
    if (event->type != YAML_SCALAR_EVENT)
        return fail(reader, "a key that is not text");
    const char *text = (const char *)event->data.scalar.value;
    size_t length = event->data.scalar.length;
    bool merging = event->data.scalar.plain_implicit && strcmp(text, "<<") == 0;
    if (merging ? *sources : json_object_getn(object, text, length))
        return fail_naming(reader, "duplicate key", event->data.scalar.value);

    /* A key keeps its spelling, but is read as a value too, for its weight and any anchor. */
    json_auto_t *key = must(json_stringn_nocheck(text, length)), *key_as_value = NULL, *value = NULL;
    if (read_value(reader, depth, &key_as_value) < 0 || advance(reader) < 0 ||
        read_value(reader, depth, merging ? sources : &value) < 0)
        return -1;
    if (!merging)
        json_object_setn_nocheck(object, json_string_value(key), length, value);
    return 0;
}

static int read_mapping(struct reader *reader, int depth, json_t *object)
{
    yaml_mark_t start = reader->event.start_mark;
    json_auto_t *sources = NULL;
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return sources && merge(object, sources) < 0 ? fail_at(reader, start, "<< of something not a mapping") : 0;
        if (read_member(reader, depth, object, &sources) < 0)
            return -1;
    }
    return -1;
}

static int read_content(struct reader *reader, int depth, json_t **value)
{
    if (reader->event.type == YAML_SCALAR_EVENT) {
        *value = read_scalar(reader);
        return 0;
    }
    if (reach_depth(reader, depth + 1) < 0)
        return -1;
    bool mapping = reader->event.type == YAML_MAPPING_START_EVENT;
    *value = must(mapping ? json_object() : json_array());
    return mapping ? read_mapping(reader, depth + 1, *value) : read_sequence(reader, depth + 1, *value);
}

static const char *anchor_of(const yaml_event_t *event)
{
    return (const char *)(event->type == YAML_SCALAR_EVENT          ? event->data.scalar.anchor
                          : event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.anchor
                                                                    : event->data.sequence_start.anchor);
}

/* Reads the value that starts at the current event, inside `depth` levels. The caller owns *value even on failure. */
static int read_value(struct reader *reader, int depth, json_t **value)
{
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth, value);
    json_auto_t *anchor = json_string(anchor_of(&reader->event));
    json_int_t weight_before = reader->weight_bytes;
    int deepest_before = reader->deepest;
    reader->weight_bytes += VALUE_WEIGHT_BYTES;
    reader->deepest = depth;
    if (read_content(reader, depth, value) < 0)
        return -1;
    /* Known only once it is whole, so that no value can hold itself. */
    if (anchor)
        json_object_set_new(reader->anchors, json_string_value(anchor),
                            json_pack("[OIi]", *value, reader->weight_bytes - weight_before, reader->deepest - depth));
    reader->deepest = MAX(reader->deepest, deepest_before);
    return 0;
}

static int read_documents(struct reader *reader, json_t *documents)
{
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return 0;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        json_auto_t *anchors = must(json_object()), *document = NULL;
        reader->anchors = anchors;
        if (advance(reader) < 0 || read_value(reader, 0, &document) < 0)
            return -1;
        if (!json_is_null(document))
            json_array_append(documents, document);
    }
    return -1;
}

json_t *yaml_parse(struct span text, struct error *err)
{
    struct reader reader = {.text = text, .err = err};
    if (!yaml_parser_initialize(&reader.parser))
        abort();
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)(text.start ? text.start : ""), text.length);
    json_auto_t *documents = must(json_array());
    int result = read_documents(&reader, documents);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return result < 0 ? NULL : json_incref(documents);
}
