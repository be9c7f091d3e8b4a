/* CSV traces, as nodes and as pods. */
#include "cli/simulate/trace.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(struct span input)
{
    for (enum trace_kind kind = TRACE_NODES; kind <= TRACE_PODS; kind++) {
        AUTO_TRACE trace = {0};
        struct error err;
        if (trace_parse(input.start, input.length, kind, &trace, &err) < 0)
            continue;
        bool has_gpu = false;
        for (const struct trace_row *row = trace.rows; row < trace.rows + trace.count; row++) {
            assert(row->cpu_milli >= 0 && row->memory_mib >= 0 && row->cards >= 0 && row->models);
            has_gpu |= row->cards > 0;
        }
        assert(has_gpu);
    }
}
