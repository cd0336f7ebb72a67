#include "harness.h"

#include <regex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MIN_BATCHES = 3, MAX_BATCHES = 16, PAGE_BYTES = 4096, ROW_SECONDS = 15 };

int bench_rank, bench_ranks;

static MPI_Comm control;
static regex_t selection;
static double seconds_per_row = 0.03;
static const char *row_kind = "";
static char row_size[64];

void bench_init(int argc, char **argv)
{
    int initialized;
    MPI_Initialized(&initialized);
    if (!initialized)
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &bench_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &bench_ranks);

    const char *pattern = "^";
    for (int option; (option = getopt(argc, argv, "n:r:t:")) != -1;) {
        bench_check(option != '?', "an option (use -n RANKS, -r REGEX and -t MILLISECONDS)");
        if (option == 'r')
            pattern = optarg;
        else if (option == 'n')
            bench_ranks = atoi(optarg);
        else
            seconds_per_row = atof(optarg) / 1e3;
    }
    /* Ranks beyond those that -n names only make the job span nodes. */
    MPI_Comm_split(MPI_COMM_WORLD, bench_rank < bench_ranks ? 0 : MPI_UNDEFINED, 0, &control);
    if (control == MPI_COMM_NULL)
        exit(MPI_Finalize());
    bench_check(seconds_per_row > 0, "the time given to -t");
    bench_check(regcomp(&selection, pattern, REG_EXTENDED | REG_NOSUB) == 0,
                "the regular expression given to -r");
}

void bench_finalize(void)
{
    regfree(&selection);
    MPI_Comm_free(&control);
    /* Over libfabric's TCP provider, MPICH and Intel MPI can hang here. Their rows still count. */
    alarm(2);
    MPI_Finalize();
}

bool bench_row(const char *kind, const char *size_format, ...)
{
    va_list arguments;
    va_start(arguments, size_format);
    vsnprintf(row_size, sizeof row_size, size_format, arguments);
    va_end(arguments);
    row_kind = kind;
    /* An MPI that hangs in a row loses the rest, without holding up the others for long. */
    alarm(ROW_SECONDS + 10 * seconds_per_row);

    char name[256];
    snprintf(name, sizeof name, "%s %s", row_kind, row_size);
    return regexec(&selection, name, 0, NULL, 0) == 0;
}

/* The same clock for every MPI, which MPI_Wtime is not. */
static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* The largest of the ranks' values, and a barrier. It is made of plain messages so that no
 * collective's result depends on that same collective. */
static double largest(double value)
{
    if (bench_rank != 0) {
        MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, control);
        MPI_Recv(&value, 1, MPI_DOUBLE, 0, 0, control, MPI_STATUS_IGNORE);
        return value;
    }
    for (int rank = 1; rank < bench_ranks; rank++) {
        double other;
        MPI_Recv(&other, 1, MPI_DOUBLE, rank, 0, control, MPI_STATUS_IGNORE);
        value = other > value ? other : value;
    }
    for (int rank = 1; rank < bench_ranks; rank++)
        MPI_Send(&value, 1, MPI_DOUBLE, rank, 0, control);
    return value;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double bench_time(void (*run)(void *state, long iterations), void *state)
{
    /* The first use pays for connections and page faults. */
    run(state, 1);
    largest(0);

    double samples[MAX_BATCHES], spent = 0;
    int batches = 0;
    long iterations = 1;
    while (batches < MIN_BATCHES || (batches < MAX_BATCHES && spent < seconds_per_row)) {
        double start = now();
        run(state, iterations);
        double seconds = largest(now() - start);
        spent += seconds;
        if (seconds < seconds_per_row / MAX_BATCHES) {
            /* Too short to hide the ranks' uneven start, so earlier batches were too. */
            iterations *= 2;
            batches = 0;
        } else {
            samples[batches++] = seconds / iterations;
        }
    }
    qsort(samples, batches, sizeof samples[0], ascending);
    return samples[batches / 2];
}

void bench_check(bool correct, const char *what)
{
    if (correct)
        return;
    fprintf(stderr, "rank %d, row '%s %s': wrong: %s\n", bench_rank, row_kind, row_size, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

void bench_report(double seconds)
{
    largest(0);
    if (bench_rank == 0) {
        printf("row\t%s\t%s\t%.6g\n", row_kind, row_size, seconds * 1e6);
        fflush(stdout);
    }
}

const char *bench_size_name(size_t bytes)
{
    static const struct {
        size_t bytes;
        const char *name;
    } units[] = {{1000000, "MB"}, {1 << 20, "MiB"}, {1000, "kB"}, {1 << 10, "KiB"}, {1, "B"}};
    static char name[32];

    size_t unit = 0;
    while (units[unit].bytes > 1 && (bytes == 0 || bytes % units[unit].bytes != 0))
        unit++;
    snprintf(name, sizeof name, "%zu %s", bytes / units[unit].bytes, units[unit].name);
    return name;
}

void *bench_allocate(size_t bytes)
{
    size_t whole_pages = (bytes / PAGE_BYTES + 1) * PAGE_BYTES;
    void *buffer = aligned_alloc(PAGE_BYTES, whole_pages);
    bench_check(buffer != NULL, "out of memory");
    return memset(buffer, 0, whole_pages);
}

/* Spreads consecutive stamps far apart, and keeps stamp 0 from looking like fresh memory. */
static uint64_t first_word(uint64_t stamp)
{
    return (stamp + 1) * 0x9e3779b97f4a7c15u;
}

void bench_fill(void *buffer, size_t bytes, uint64_t stamp)
{
    unsigned char *start = buffer;
    uint64_t word = first_word(stamp);
    size_t words = bytes / sizeof word;
    for (size_t i = 0; i < words; i++, word++)
        memcpy(start + i * sizeof word, &word, sizeof word);
    for (size_t i = words * sizeof word; i < bytes; i++)
        start[i] = (unsigned char)(word + i);
}

bool bench_holds(const void *buffer, size_t bytes, uint64_t stamp)
{
    const unsigned char *start = buffer;
    uint64_t word = first_word(stamp), differences = 0;
    size_t words = bytes / sizeof word;
    for (size_t i = 0; i < words; i++, word++) {
        uint64_t found;
        memcpy(&found, start + i * sizeof word, sizeof word);
        differences |= found ^ word;
    }
    for (size_t i = words * sizeof word; i < bytes; i++)
        differences |= start[i] ^ (unsigned char)(word + i);
    return differences == 0;
}
