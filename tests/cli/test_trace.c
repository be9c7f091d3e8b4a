#include "cli/simulate/trace.h"
#include "tests/support/unit.h"

#define PODS "cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"
#define NODES "sn,cpu_milli,memory_mib,gpu,model\n"

/* Each holds the same one pod. */
static const struct form {
    const char *name, *text;
    size_t line;
} forms[] = {
    {"plain", PODS "1500,2048,2,250,T4|A10\n", 2},
    {"no final newline", PODS "1500,2048,2,250,T4|A10", 2},
    {"any order, with extra columns",
     "gpu_spec,qos,gpu_milli,num_gpu,,memory_mib,cpu_milli\nT4|A10,LS,250,2,x,2048,1500\n", 2},
    {"byte order mark", "\xEF\xBB\xBF" PODS "1500,2048,2,250,T4|A10\n", 2},
    {"CRLF", "cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\r\n\r\n1500,2048,2,250,T4|A10\r\n", 3},
    {"CR", "cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\r\r1500,2048,2,250,T4|A10\r", 3},
    {"quotes, around a comma and a newline", "\"note\"," PODS "\"a,\n\"\"b\",\"1500\",2048,2,250,\"T4|A10\"\n", 2},
    {"blank lines", "\n" PODS "\n  \n,,,,\n1500,2048,2,250,T4|A10\n\n", 6},
    {"spaces and capitals", "CPU_MILLI, Memory_MiB, num_gpu, gpu_milli, gpu_spec\n 1500 , 2048, 2, 250, T4|A10\n", 2},
    {"numbers from a data frame", PODS "1.5e+03,2048.0,2.0,250.0,T4|A10\n", 2},
};

static void reads_the_same_pod(void **state)
{
    const struct form *form = *state;
    AUTO_TRACE trace = {0};
    struct error err;
    if (trace_parse(form->text, strlen(form->text), TRACE_PODS, &trace, &err) < 0)
        fail_msg("%s", err.text);
    assert_int_equal(trace.count, 1);
    for (const struct trace_row *row = trace.rows; row < trace.rows + trace.count; row++) {
        assert_int_equal(row->line, form->line);
        assert_int_equal(row->cpu_milli, 1500);
        assert_int_equal(row->memory_mib, 2048);
        assert_int_equal(row->cards, 2);
        assert_int_equal(row->gpu_milli, 250);
        assert_string_equal(row->models, "T4,A10");
    }
}

static const struct mistake {
    const char *name;
    enum trace_kind kind;
    const char *text, *message;
} mistakes[] = {
    {"empty file", TRACE_PODS, "", "it lists no pod"},
    {"header alone", TRACE_NODES, NODES, "it lists no node"},
    {"no header", TRACE_PODS, "1,1,1,10,\n", "line 1: no column \"cpu_milli\""},
    {"missing column", TRACE_PODS, "cpu_milli,memory_mib,num_gpu\n", "line 1: no column \"gpu_milli\""},
    {"repeated column", TRACE_PODS, "num_gpu," PODS, "two columns \"num_gpu\""},
    {"semicolons", TRACE_NODES, "cpu_milli;memory_mib;gpu\n1;1;1\n", "not semicolons"},
    {"quoted semicolons", TRACE_NODES, "\"cpu_milli\";\"memory_mib\";\"gpu\"\n", "separate them with commas"},
    {"nodes for pods", TRACE_PODS, NODES, "looks like a node list"},
    {"pods for nodes", TRACE_NODES, PODS, "looks like a pod list"},
    {"short row", TRACE_PODS, PODS "1,1,1,10,\n1,1\n", "line 3: has 2 fields, but the header has 5"},
    {"long row", TRACE_PODS, PODS "1,1,1,10,T4,A10\n", "line 2: has 6 fields"},
    {"open quote", TRACE_PODS, PODS "1,1,1,10,\"T4\n1,1,1,10,\n", "line 2: a quote"},
    {"unit", TRACE_PODS, PODS "1,8Gi,1,10,\n", "line 2: column memory_mib: \"8Gi\": must be a whole number"},
    {"empty number", TRACE_PODS, PODS ",1,1,10,\n", "column cpu_milli: \"\""},
    {"negative number", TRACE_PODS, PODS "-1,1,1,10,\n", "column cpu_milli: \"-1\""},
    {"thousands separator", TRACE_PODS, PODS "4.000,1,1,10,\n", "column cpu_milli: \"4.000\""},
    {"huge number", TRACE_PODS, PODS "99999999999999999999,1,1,10,\n", "from 0 to 1000000000"},
    {"odd share", TRACE_PODS, PODS "1,1,1,333,\n", "column gpu_milli: \"333\": must be a multiple of 10"},
    {"over a card", TRACE_PODS, PODS "1,1,2,2000,\n", "column gpu_milli: \"2000\""},
    {"share of no card", TRACE_PODS, PODS "1,1,0,500,\n", "num_gpu is 0"},
    {"none of a card", TRACE_PODS, PODS "1,1,1,0,\n", "num_gpu is 1"},
    {"control character", TRACE_NODES, NODES "a,1,1,1,T\0334\n", "column model: \"T\\u001b4\""},
    {"too many cards", TRACE_NODES, NODES "a,1,1,65,T4\n", "column gpu: \"65\""},
    {"repeated node", TRACE_NODES, NODES "a,1,1,1,T4\na,1,1,1,T4\n", "line 3: column sn: \"a\": is already on line 2"},
    {"row of totals", TRACE_NODES, NODES "a,1,1,1,T4\nTotal,1,1,1,\n", "line 3: column sn: \"Total\""},
    {"part of a card", TRACE_PODS, PODS "1,1,0.5,500,\n", "column num_gpu: \"0.5\""},
    {"no demand", TRACE_PODS, PODS "1,1,0,0,\n", "no GPU demand"},
    {"no capacity", TRACE_NODES, NODES "a,1,1,0,\n", "no GPU capacity"},
};

static void names_the_mistake(void **state)
{
    const struct mistake *mistake = *state;
    struct trace trace = {0};
    struct error err;
    assert_int_equal(trace_parse(mistake->text, strlen(mistake->text), mistake->kind, &trace, &err), -1);
    assert_contains(err.text, mistake->message);
    assert_null(trace.rows);
}

int main(void)
{
    return RUN_ROWS(forms, reads_the_same_pod) + RUN_ROWS(mistakes, names_the_mistake);
}
