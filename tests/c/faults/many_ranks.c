/* What a rank costs in a job of any size, and that every pair in it can talk. */
#include "p2p.h"
#include "usage.h"

static void idle_rank_is_small(void)
{
    MPI_Barrier(WORLD);
    CHECK_BELOW(memory_bytes("VmRSS"), 10 * MIB);
}

static void exchange_with_everyone(int bytes)
{
    char *mine = new_pattern(bytes, world_rank), *got = malloc((size_t)bytes * world_size);
    MPI_Request *requests = calloc(2 * world_size, sizeof *requests);
    for (int rank = 0; rank < world_size; rank++) {
        MPI_Irecv(got + (size_t)rank * bytes, bytes, MPI_BYTE, rank, 0, WORLD, &requests[2 * rank]);
        MPI_Isend(mine, bytes, MPI_BYTE, rank, 0, WORLD, &requests[2 * rank + 1]);
    }
    MPI_Waitall(2 * world_size, requests, MPI_STATUSES_IGNORE);
    for (int rank = 0; rank < world_size; rank++)
        CHECK_PATTERN(got + (size_t)rank * bytes, bytes, rank);
    free(mine);
    free(got);
    free(requests);
}

static void small_messages_between_all(void)
{
    exchange_with_everyone(100);
    int sum;
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, world_size * (world_size - 1) / 2);
}

static void large_messages_between_all(void)
{
    exchange_with_everyone(6000);
    exchange_with_everyone(300000);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(idle_rank_is_small);
    RUN(small_messages_between_all);
    RUN(large_messages_between_all);
    return test_finish();
}
