/* Rows of a few calls each that lead to one known answer, for the `housekeeping` and `forms` groups. */
#ifndef BENCH_ANSWER_ROWS_H
#define BENCH_ANSWER_ROWS_H

#include "harness.h"

#define WORLD MPI_COMM_WORLD

/* Defines a row's loop. The statements set `got`, which must equal `expected` each time. */
#define ROW(name, expected, ...) \
    static void name(void *state, long iterations) \
    { \
        (void)state; \
        long wrong = 0; \
        for (long i = 0; i < iterations; i++) { \
            int got; \
            __VA_ARGS__; \
            wrong += got != (expected); \
        } \
        bench_check(wrong == 0, "the answer"); \
    }

struct answer_row {
    const char *kind, *name;
    void (*run)(void *state, long iterations);
};

static void answer_rows(const struct answer_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bench_row(rows[i].kind, "%s", rows[i].name))
            bench_report(bench_time(rows[i].run, NULL));
}

#endif
