/* Collectives and windows go on when the kernel refuses copies between processes: from the start,
 * as DENY_SINGLE_COPY says, or from the moment that a rank has come to rely on them. */
#include "rma/rma.h"
#include "single_copy.h"

enum { INTS = 300001, BYTES = INTS * sizeof(int) };

static int round_number;

static int seed_of(int rank)
{
    return round_number * world_size + rank;
}

static void collectives(void)
{
    int *mine = new_pattern(BYTES, seed_of(world_rank)), *all = calloc(world_size, BYTES);
    int *swapped = calloc(world_size, BYTES), *sums = calloc(1, BYTES);
    MPI_Allgather(mine, INTS, MPI_INT, all, INTS, MPI_INT, WORLD);
    MPI_Alltoall(all, INTS, MPI_INT, swapped, INTS, MPI_INT, WORLD);
    MPI_Allreduce(mine, sums, INTS, MPI_INT, MPI_BXOR, WORLD);
    for (int rank = 0; rank < world_size; rank++) {
        CHECK_PATTERN(all + rank * INTS, BYTES, seed_of(rank));
        CHECK_PATTERN(swapped + rank * INTS, BYTES, seed_of(world_rank));
        for (int i = 0; i < INTS; i++)
            sums[i] ^= all[rank * INTS + i];
    }
    for (int i = 0; i < INTS; i++)
        CHECK_EQ(sums[i], 0);

    int root = round_number % world_size;
    MPI_Scatter(all, INTS, MPI_INT, sums, INTS, MPI_INT, root, WORLD);
    MPI_Gather(sums, INTS, MPI_INT, swapped, INTS, MPI_INT, root, WORLD);
    CHECK(world_rank != root || memcmp(swapped, all, world_size * BYTES) == 0);
    MPI_Bcast(mine, INTS, MPI_INT, root, WORLD);
    CHECK_PATTERN(mine, BYTES, seed_of(root));
    free(mine), free(all), free(swapped), free(sums);
}

static void one_sided(struct window window)
{
    int rank = right_rank(), *mine = new_pattern(BYTES, seed_of(world_rank));
    int *fetched = calloc(1, BYTES);
    MPI_Aint start = at(window, rank, 0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window.win);
    MPI_Put(mine, INTS, MPI_INT, rank, start, INTS, MPI_INT, window.win);
    MPI_Win_flush(rank, window.win);
    MPI_Get(fetched, INTS, MPI_INT, rank, start, INTS, MPI_INT, window.win);
    MPI_Win_flush(rank, window.win);
    MPI_Accumulate(mine, INTS, MPI_INT, rank, start, INTS, MPI_INT, MPI_BXOR, window.win);
    MPI_Win_unlock(rank, window.win);
    CHECK_PATTERN(fetched, BYTES, seed_of(world_rank));
    MPI_Barrier(WORLD);
    for (int i = 0; i < INTS; i++)
        CHECK_EQ(((int *)window.memory)[i], 0);
    MPI_Barrier(WORLD);
    free(mine), free(fetched);
}

static void one_rank_after_another_is_denied(void)
{
    struct window windows[] = {open_window(CREATED, BYTES), open_window(DYNAMIC, BYTES)};
    for (; round_number <= world_size; round_number++) {
        collectives();
        for (int i = 0; i < LENGTH(windows); i++)
            one_sided(windows[i]);
        if (round_number == world_rank)
            deny_single_copy();
    }
    for (int i = 0; i < LENGTH(windows); i++)
        close_window(windows[i]);
}

int main(int argc, char **argv)
{
    test_init_denying_single_copy(argc, argv);
    RUN(one_rank_after_another_is_denied);
    return test_finish();
}
