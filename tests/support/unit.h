/* tests/support/unit.h: cmocka, with shorthand for tables of cases. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/base.h"

/* Runs `function` once for each row, as a test named after the row's `name`. Gives the number that failed. */
#define RUN_ROWS(rows, function)                                                                                       \
    ({                                                                                                                 \
        struct CMUnitTest row_tests[ARRAY_LEN(rows)];                                                                  \
        for (size_t row = 0; row < ARRAY_LEN(rows); row++)                                                             \
            row_tests[row] = (struct CMUnitTest){                                                                      \
                .name = (rows)[row].name, .test_func = (function), .initial_state = (void *)&(rows)[row]};             \
        cmocka_run_group_tests_name(#rows, row_tests, NULL, NULL);                                                     \
    })

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        if (!strstr((text), (part)))                                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", (text), (part));                                                           \
    } while (0)
