/* All ranks update the same words of rank 0: it, its neighbours and ranks of other nodes. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { ROUNDS = 20 };
enum word { SUM, SWAPPED, COMPARED, ORDERED, WORDS = ORDERED + 8 };

static MPI_Win open_window(const char *promise)
{
    int64_t *words;
    MPI_Win win;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "weft_word_atomics", promise);
    MPI_Aint bytes = world_rank == 0 ? WORDS * sizeof *words : 0;
    MPI_Win_allocate(bytes, sizeof *words, info, WORLD, &words, &win);
    MPI_Info_free(&info);
    if (world_rank == 0)
        memset(words, 0, bytes);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    return win;
}

static void close_window(MPI_Win win)
{
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static int64_t fetch_and(MPI_Op op, int64_t operand, int word, MPI_Win win)
{
    int64_t old;
    MPI_Fetch_and_op(&operand, &old, MPI_INT64_T, 0, word, op, win);
    MPI_Win_flush(0, win);
    return old;
}

static void increment_by_comparing(MPI_Win win)
{
    for (int64_t guess = 0, found;; guess = found) {
        MPI_Compare_and_swap(&(int64_t){guess + 1}, &guess, &found, MPI_INT64_T, 0, COMPARED, win);
        MPI_Win_flush(0, win);
        if (found == guess)
            return;
    }
}

static void contend(const char *promise)
{
    MPI_Win win = open_window(promise);
    int64_t swapped_out = 0, one = 1, two = 2, total = ROUNDS * world_size;
    for (int round = 1; round <= ROUNDS; round++) {
        fetch_and(MPI_SUM, 1, SUM, win);
        swapped_out += fetch_and(MPI_REPLACE, round, SWAPPED, win);
        increment_by_comparing(win);
    }
    /* With no flush between them, these still keep their order. */
    int own = ORDERED + world_rank;
    MPI_Accumulate(&one, 1, MPI_INT64_T, 0, own, 1, MPI_INT64_T, MPI_SUM, win);
    MPI_Accumulate(&two, 1, MPI_INT64_T, 0, own, 1, MPI_INT64_T, MPI_REPLACE, win);
    MPI_Accumulate(&one, 1, MPI_INT64_T, 0, own, 1, MPI_INT64_T, MPI_SUM, win);
    CHECK_EQ(fetch_and(MPI_NO_OP, 0, own, win), 3);

    MPI_Allreduce(MPI_IN_PLACE, &swapped_out, 1, MPI_INT64_T, MPI_SUM, WORLD);
    CHECK_EQ(fetch_and(MPI_NO_OP, 0, SUM, win), total);
    CHECK_EQ(fetch_and(MPI_NO_OP, 0, COMPARED, win), total);
    CHECK_EQ(swapped_out + fetch_and(MPI_NO_OP, 0, SWAPPED, win), total * (ROUNDS + 1) / 2);
    close_window(win);
}

static void by_the_cpus(void)
{
    contend("false");
}

static void by_the_devices(void)
{
    contend("true");
}

/* Only where devices do the atomics. */
static void a_broken_promise_is_an_error(void)
{
    MPI_Win win = open_window("true");
    int64_t two[2] = {1, 1};
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Accumulate(two, 2, MPI_INT64_T, 0, 0, 2, MPI_INT64_T, MPI_SUM, win), MPI_ERR_OP,
                "weft_word_atomics");
    CHECK_ERROR(MPI_Accumulate(two, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, MPI_SUM, win), MPI_ERR_OP);
    CHECK_EQ(fetch_and(MPI_NO_OP, 0, 0, win), 0);
    close_window(win);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_BELOW(ORDERED + world_size - 1, WORDS);
    RUN(by_the_cpus);
    RUN(by_the_devices);
    RUN(a_broken_promise_is_an_error);
    return test_finish();
}
