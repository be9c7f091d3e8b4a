/* cli/simulate/trace.h: node and pod lists in the CSV form of Alibaba's GPU traces, read by column name. */
#pragma once
#include "base/error.h"

enum {
    MILLI_PER_CARD = 1000,
    MILLI_PER_PERCENT = 10,
};

struct trace_row {
    size_t line;
    int64_t cpu_milli, memory_mib, cards;
    int64_t gpu_milli; /* a pod's share of each card */
    char *models;      /* a node's model, or the comma list that a pod allows; may be "" */
};

/* A zeroed struct is empty. */
struct trace {
    size_t count;
    struct trace_row *rows;
    bool has_models_column;
};

enum trace_kind {
    TRACE_NODES,
    TRACE_PODS,
};

/* On success some row has a GPU. Errors name the file, line, column and value. */
int trace_read(const char *path, enum trace_kind kind, struct trace *out, struct error *err);
/* The same for text in memory, whose errors name no file. */
int trace_parse(const char *text, size_t length, enum trace_kind kind, struct trace *out, struct error *err);

void trace_free(struct trace *trace);
#define AUTO_TRACE __attribute__((cleanup(trace_free))) struct trace
