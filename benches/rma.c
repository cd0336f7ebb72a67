/* One-sided communication from rank 0 to rank 1, on an allocated window and on one created over
 * malloc's memory. In the passive rows rank 1 waits in the harness's barrier. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ORIGIN = 0, TARGET = 1, WINDOW_BYTES = 4 << 20, BURST = 64 };

static const int sizes[] = {8, 1000, 20000, 600000, 4 << 20};
static const int strided_sizes[] = {256, 20000, 600000};
static const int epoch_sizes[] = {8, 20000};

static const char *flavor;
static MPI_Win win;
static MPI_Group peer;
static int64_t *exposed, *local;

/* Each operation moves `count` words, which at the target are `stride` words apart. */
struct row {
    void (*operation)(struct row *row, MPI_Aint displacement);
    int count, stride;
    int target_count;
    MPI_Datatype target_type;
    /* Operations between two flushes. They go to separate places. */
    int burst;
    /* How many bursts there have been. */
    int64_t rounds;
};

static void put(struct row *row, MPI_Aint displacement)
{
    MPI_Put(local + displacement, row->count, MPI_INT64_T, TARGET, displacement, row->target_count,
            row->target_type, win);
}

static void get(struct row *row, MPI_Aint displacement)
{
    MPI_Get(local + displacement, row->count, MPI_INT64_T, TARGET, displacement, row->target_count,
            row->target_type, win);
}

static void accumulate(struct row *row, MPI_Aint displacement)
{
    MPI_Accumulate(local + displacement, row->count, MPI_INT64_T, TARGET, displacement,
                   row->target_count, row->target_type, MPI_SUM, win);
}

/* The two atomics count the target's first word up, and return its old value in the second. */
static void fetch_and_op(struct row *row, MPI_Aint displacement)
{
    (void)row;
    MPI_Fetch_and_op(&local[0], &local[1], MPI_INT64_T, TARGET, displacement, MPI_SUM, win);
}

static void compare_and_swap(struct row *row, MPI_Aint displacement)
{
    local[2] = row->rounds;
    local[3] = row->rounds + 1;
    MPI_Compare_and_swap(&local[3], &local[2], &local[1], MPI_INT64_T, TARGET, displacement, win);
}

static void issue(struct row *row)
{
    for (int i = 0; i < row->burst && bench_rank == ORIGIN; i++)
        row->operation(row, i * row->count);
}

static void with_flush(void *state, long iterations)
{
    struct row *row = state;
    if (bench_rank == TARGET) {
        row->rounds += iterations;
        return;
    }
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
    for (long i = 0; i < iterations; i++, row->rounds++) {
        issue(row);
        MPI_Win_flush(TARGET, win);
    }
    MPI_Win_unlock(TARGET, win);
}

static void with_lock(void *state, long iterations)
{
    for (long i = 0; i < iterations && bench_rank == ORIGIN; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
        issue(state);
        MPI_Win_unlock(TARGET, win);
    }
}

static void with_lock_all(void *state, long iterations)
{
    for (long i = 0; i < iterations && bench_rank == ORIGIN; i++) {
        MPI_Win_lock_all(0, win);
        issue(state);
        MPI_Win_unlock_all(win);
    }
}

static void with_fence(void *state, long iterations)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    for (long i = 0; i < iterations; i++) {
        issue(state);
        MPI_Win_fence(i + 1 == iterations ? MPI_MODE_NOSUCCEED : 0, win);
    }
}

static void with_post_and_start(void *state, long iterations)
{
    for (long i = 0; i < iterations; i++) {
        if (bench_rank == ORIGIN) {
            MPI_Win_start(peer, 0, win);
            issue(state);
            MPI_Win_complete(win);
        } else {
            MPI_Win_post(peer, 0, win);
            MPI_Win_wait(win);
        }
    }
}

/* The source of the data holds 1, 2, 3 and so on. Everything else is zero. */
static void prepare(const struct row *row)
{
    int words = row->burst * row->count;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, bench_rank, 0, win);
    memset(exposed, 0, words * row->stride * sizeof(int64_t));
    for (int i = 0; i < words; i++) {
        local[i] = row->operation == get ? 0 : i + 1;
        if (row->operation == get)
            exposed[i * row->stride] = i + 1;
    }
    MPI_Win_unlock(bench_rank, win);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void verify(const struct row *row)
{
    bool copies = row->operation == put || row->operation == get;
    bool fetches = row->operation == fetch_and_op || row->operation == compare_and_swap;
    int words = row->burst * row->count;
    bool correct = true;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, bench_rank, 0, win);
    for (int i = 0; i < words && bench_rank == ORIGIN; i++)
        correct &= local[i] == i + 1 && (!fetches || local[1] == row->rounds - 1);
    for (int i = 0; i < words * row->stride && bench_rank == TARGET; i++) {
        int64_t moved = i % row->stride == 0 ? i / row->stride + 1 : 0;
        correct &= exposed[i] == (copies ? moved : moved * row->rounds);
    }
    MPI_Win_unlock(bench_rank, win);
    bench_check(correct, "the data");
}

static void run_row(const char *name, void (*epochs)(void *, long), struct row row, int bytes)
{
    char kind[80];
    snprintf(kind, sizeof kind, "%s %s", flavor, name);
    if (!bench_row(kind, "%s", bench_size_name(bytes)))
        return;
    row.count = row.target_count = bytes / sizeof(int64_t);
    row.target_type = MPI_INT64_T;
    if (row.stride > 1) {
        MPI_Type_vector(row.count, 1, row.stride, MPI_INT64_T, &row.target_type);
        MPI_Type_commit(&row.target_type);
        row.target_count = 1;
    }
    prepare(&row);
    double seconds = bench_time(epochs, &row);
    verify(&row);
    bench_report(seconds / row.burst);
    if (row.stride > 1)
        MPI_Type_free(&row.target_type);
}

#define ROW(function, words_apart, operations) \
    ((struct row){.operation = function, .stride = words_apart, .burst = operations})

static void run_rows(void)
{
    const struct {
        const char *plain, *strided, *burst;
        void (*function)(struct row *, MPI_Aint);
    } operations[] = {
        {"put", "strided put", "burst of puts", put},
        {"get", "strided get", "burst of gets", get},
        {"accumulate", "strided accumulate", "burst of accumulates", accumulate},
    };
    for (size_t op = 0; op < LENGTH(operations); op++) {
        for (size_t i = 0; i < LENGTH(sizes); i++)
            run_row(operations[op].plain, with_flush, ROW(operations[op].function, 1, 1), sizes[i]);
        for (size_t i = 0; i < LENGTH(strided_sizes); i++)
            run_row(operations[op].strided, with_flush, ROW(operations[op].function, 3, 1),
                    strided_sizes[i]);
        run_row(operations[op].burst, with_flush, ROW(operations[op].function, 1, BURST), 8);
    }
    run_row("fetch-and-op", with_flush, ROW(fetch_and_op, 1, 1), 8);
    run_row("compare-and-swap", with_flush, ROW(compare_and_swap, 1, 1), 8);
    run_row("lock and put", with_lock, ROW(put, 1, 1), 8);
    run_row("lock-all and put", with_lock_all, ROW(put, 1, 1), 8);
    for (size_t i = 0; i < LENGTH(epoch_sizes); i++) {
        run_row("fence and put", with_fence, ROW(put, 1, 1), epoch_sizes[i]);
        run_row("post-start and put", with_post_and_start, ROW(put, 1, 1), epoch_sizes[i]);
    }
}

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    bench_check(bench_ranks == 2, "the number of ranks, which must be 2");
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &bench_rank, &peer);
    local = bench_allocate(WINDOW_BYTES);

    flavor = "allocated";
    MPI_Win_allocate(WINDOW_BYTES, sizeof(int64_t), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &win);
    run_rows();
    MPI_Win_free(&win);

    flavor = "created";
    exposed = bench_allocate(WINDOW_BYTES);
    MPI_Win_create(exposed, WINDOW_BYTES, sizeof(int64_t), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    run_rows();
    MPI_Win_free(&win);

    free(exposed);
    free(local);
    MPI_Group_free(&peer);
    MPI_Group_free(&world);
    bench_finalize();
}
