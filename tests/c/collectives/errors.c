/* Wrong calls give an error that names the cause, and leave the communicator in working order. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static void check_a_correct_bcast(size_t bytes)
{
    int root = world_size - 1;
    char *data = new_pattern(bytes, world_rank == root ? 100 : world_rank);
    CHECK_EQ(MPI_Bcast(data, bytes, MPI_BYTE, root, WORLD), MPI_SUCCESS);
    CHECK_PATTERN(data, bytes, 100);
    free(data);
}

static void bad_arguments(void)
{
    test_return_errors();
    int in[8] = {0}, out[8], counts[8] = {1, -3}, zeros[8] = {0};
    double real = 0;
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, 99, WORLD), MPI_ERR_ROOT, "MPI_Bcast", "root = 99");
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(in, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT, "count = -1");
    CHECK_ERROR(MPI_Bcast(NULL, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER, "NULL");
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_DATATYPE_NULL, 0, WORLD), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_DOUBLE, MPI_BAND, WORLD), MPI_ERR_OP,
                "MPI_BAND", "MPI_DOUBLE");
    CHECK_ERROR(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_ERROR(MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Exscan(in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_ERROR(MPI_Allgatherv(in, 1, MPI_INT, out, counts, zeros, MPI_INT, WORLD), MPI_ERR_COUNT,
                "recvcounts[1] = -3");
    CHECK_ERROR(MPI_Alltoall_c(in, INT64_MAX / 4, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    check_a_correct_bcast(8);
}

static void truncation(void)
{
    test_return_errors();
    int data[16] = {0}, all[64];
    if (world_rank == 0)
        CHECK_EQ(MPI_Bcast(data, 4, MPI_INT, 0, WORLD), MPI_SUCCESS);
    else
        CHECK_ERROR(MPI_Bcast(data, 3, MPI_INT, 0, WORLD), MPI_ERR_TRUNCATE, "16", "12");
    if (world_rank == 0)
        CHECK_ERROR(MPI_Gather(data, 2, MPI_INT, all, 2, MPI_INT, 0, WORLD), MPI_ERR_TRUNCATE, "20",
                    "8");
    else
        CHECK_EQ(MPI_Gather(data, 5, MPI_INT, NULL, 0, MPI_INT, 0, WORLD), MPI_SUCCESS);
    check_a_correct_bcast(8);
}

static void different_roots_of_long_uneven_blocks(void)
{
    enum { BYTES = 3000000 };
    test_return_errors();
    char *data = new_pattern(BYTES, 1);
    CHECK_ERROR(MPI_Gatherv(data, BYTES, MPI_BYTE, NULL, NULL, NULL, MPI_BYTE, 1 - world_rank, WORLD),
                MPI_ERR_ROOT, "root");
    free(data);
    check_a_correct_bcast(8);
}

/* Nobody may be left waiting. Rank 1's block is short, a message, or copied after a handshake. */
static void uneven_blocks_without_room(void)
{
    enum { LONGEST = 3000000, ROOM = 100 };
    test_return_errors();
    char *out = new_pattern(2 * LONGEST, 1), *in = calloc(2, LONGEST);
    for (int bytes = 300; bytes <= LONGEST; bytes *= 10) {
        int mine = world_rank == 1 ? bytes : ROOM, starts[] = {0, LONGEST};
        int results[] = {
            MPI_Gatherv(out, mine, MPI_BYTE, in, (int[]){ROOM, ROOM}, starts, MPI_BYTE, 0, WORLD),
            MPI_Scatterv(out, (int[]){bytes, ROOM}, starts, MPI_BYTE, in, ROOM, MPI_BYTE, 1, WORLD),
            MPI_Alltoallv(out, (int[]){mine, ROOM}, starts, MPI_BYTE, in, (int[]){ROOM, ROOM}, starts,
                          MPI_BYTE, WORLD),
        };
        for (int call = 0, class; call < LENGTH(results); call++) {
            MPI_Error_class(results[call], &class);
            CHECK(class == MPI_ERR_TRUNCATE || (class == MPI_SUCCESS && world_rank == 1));
        }
        check_a_correct_bcast(8);
    }
    /* A root that expects nothing reads nothing, so only the sender can tell. */
    int result = MPI_Gatherv(out, world_rank * LONGEST, MPI_BYTE, in, (int[]){0, 0}, (int[]){0, 0},
                             MPI_BYTE, 0, WORLD);
    if (world_rank == 1)
        CHECK_ERROR(result, MPI_ERR_TRUNCATE, "3000000");
    free(out);
    free(in);
}

/* Programs give a root's counts as upper bounds. */
static void a_gathered_block_may_be_empty(void)
{
    int all[8] = {0}, counts[] = {2, 2, 2, 2}, starts[] = {0, 2, 4, 6};
    MPI_Gatherv(&world_rank, world_rank % 2, MPI_INT, all, counts, starts, MPI_INT, 0, WORLD);
    for (int rank = 0; rank < world_size && world_rank == 0; rank++)
        CHECK_EQ(all[2 * rank], rank % 2 ? rank : 0);
}

/* Every rank names itself, or its successor, or one of two ranks. */
static void different_roots(void)
{
    test_return_errors();
    /* On a network, finding out takes half a second. */
    int repeats = getenv("ON_A_NETWORK") ? 1 : 10;
    int roots[] = {world_rank, (world_rank + 1) % world_size, world_rank % 2};
    for (int round = 0; round < repeats * LENGTH(roots); round++) {
        for (size_t bytes = 8; bytes <= 2 << 20; bytes *= 64) {
            char *data = new_pattern(bytes, world_rank);
            int root = roots[round % LENGTH(roots)], class;
            MPI_Error_class(MPI_Bcast(data, bytes, MPI_BYTE, root, WORLD), &class);
            CHECK(class == MPI_ERR_ROOT || class == MPI_SUCCESS);
            free(data);
            check_a_correct_bcast(bytes);
        }
    }
}

static void different_roots_in_a_persistent_call(void)
{
    test_return_errors();
    for (size_t bytes = 8; bytes <= 2 << 20; bytes *= 64) {
        char *data = new_pattern(bytes, world_rank);
        MPI_Request request;
        int successor = (world_rank + 1) % world_size;
        MPI_Bcast_init(data, bytes, MPI_BYTE, successor, WORLD, MPI_INFO_NULL, &request);
        for (int start = 0; start < 2; start++) {
            int class;
            MPI_Start(&request);
            MPI_Error_class(MPI_Wait(&request, MPI_STATUS_IGNORE), &class);
            CHECK(class == MPI_ERR_ROOT || (class == MPI_SUCCESS && !getenv("ON_A_NETWORK")));
            check_a_correct_bcast(bytes);
        }
        MPI_Request_free(&request);
        free(data);
    }
}

/* The standard forbids this, but it works on MPICH, and mpi4py's tests do it. */
static void ranks_disagree_on_whether_a_nonblocking_call_comes_first(void)
{
    for (int early = 0; early < world_size; early++) {
        int sum = world_rank, largest = world_rank + 100;
        MPI_Request request;
        if (world_rank == early)
            MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_INT, MPI_MAX, WORLD);
        if (world_rank != early)
            MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(largest, world_size + 99);
        CHECK_EQ(sum, world_size * (world_size - 1) / 2);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(bad_arguments);
    RUN(truncation);
    RUN(ranks_disagree_on_whether_a_nonblocking_call_comes_first);
    RUN(a_gathered_block_may_be_empty);
    if (world_size == 2) {
        RUN(different_roots_of_long_uneven_blocks);
        RUN(uneven_blocks_without_room);
    }
    RUN(different_roots);
    RUN(different_roots_in_a_persistent_call);
    return test_finish();
}
