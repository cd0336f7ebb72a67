/* What every benchmark group shares: row selection, timing, data checks and reporting.
 *
 * A group is one program. All ranks go through the same rows in the same order:
 *
 *     if (!bench_row("kind of row", "%s", bench_size_name(bytes)))
 *         return;
 *     ...set up...
 *     double seconds = bench_time(run, &state);
 *     bench_check(bench_holds(buffer, bytes, stamp), "the received data");
 *     bench_report(seconds);
 */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* This process's rank in MPI_COMM_WORLD, and the number of ranks. */
extern int bench_rank, bench_ranks;

/* Starts MPI, unless the program has, and reads the options: -r REGEX selects rows, and
 * -t MILLISECONDS is the time for each. */
void bench_init(int argc, char **argv);
void bench_finalize(void);

/* Begins a row, whose name is its kind, a space and its size. False if it is not selected. */
bool bench_row(const char *kind, const char *size_format, ...)
    __attribute__((format(printf, 2, 3)));

/* Seconds per iteration of `run` on the slowest rank: the median of several batches.
 * Collective. Every rank is asked for the same number of iterations. */
double bench_time(void (*run)(void *state, long iterations), void *state);

/* Ends the job, naming the row and `what` was wrong, unless `correct`. */
void bench_check(bool correct, const char *what);

/* Prints the row's time once every rank has passed its checks. Collective. */
void bench_report(double seconds);

/* "40 B", "20 kB" or "64 KiB". Valid until the next call. */
const char *bench_size_name(size_t bytes);

/* Page-aligned, zeroed and already faulted in. Release it with free(). */
void *bench_allocate(size_t bytes);

/* Writes, and verifies, a pattern that differs with the position and with `stamp`. */
void bench_fill(void *buffer, size_t bytes, uint64_t stamp);
bool bench_holds(const void *buffer, size_t bytes, uint64_t stamp);

#endif
