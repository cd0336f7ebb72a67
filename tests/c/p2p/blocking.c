/* Blocking sends and receives, statuses, send-receive and null processes (3.2, 3.10). */
#include "p2p.h"

static void every_pair_and_size(void)
{
    for (int from = 0; from < world_size; from++)
        for (int to = 0; to < world_size; to++)
            FOR_EACH_SIZE(bytes) {
                if (from != to && world_rank == from)
                    send_pattern(bytes, to, from);
                else if (from != to && world_rank == to)
                    receive_pattern(bytes, from, from);
            }
}

static void status_counts_whole_elements(void)
{
    char data[16] = {0};
    if (world_rank == 0) {
        MPI_Send(data, 6, MPI_BYTE, 1, 0, WORLD);
    } else if (world_rank == 1) {
        MPI_Status status = dirty_status();
        MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, WORLD, &status);
        CHECK_EQ(count_of(&status, MPI_SHORT), 3);
        CHECK_EQ(count_of(&status, MPI_INT), MPI_UNDEFINED);
        /* Only the calls that complete several requests may write this field. */
        CHECK_EQ(status.MPI_ERROR, dirty_status().MPI_ERROR);
    }
}

static void status_accessors(void)
{
    MPI_Status status = dirty_status();
    MPI_Status_set_source(&status, 3);
    MPI_Status_set_tag(&status, 4);
    MPI_Status_set_error(&status, MPI_ERR_TAG);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements_c(&status, MPI_INT, 3LL << 32);

    int source, tag, error;
    MPI_Count count;
    MPI_Status_get_source(&status, &source);
    MPI_Status_get_tag(&status, &tag);
    MPI_Status_get_error(&status, &error);
    MPI_Get_count_c(&status, MPI_INT, &count);
    CHECK(source == 3 && tag == 4 && error == MPI_ERR_TAG);
    CHECK_EQ(count, 3LL << 32);
    CHECK_EQ(count_of(&status, MPI_INT), MPI_UNDEFINED);
    CHECK(was_cancelled(&status));
}

static void largest_tag(void)
{
    int *largest, found;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &found);
    CHECK(found && *largest >= 32767);
    if (world_rank == 0)
        send_pattern(10, 1, *largest);
    else if (world_rank == 1)
        receive_pattern(10, 0, *largest);
}

static void large_count_forms(void)
{
    double data[3] = {1.5, 2.5, 3.5};
    if (world_rank == 0) {
        MPI_Send_c(data, 2, MPI_DOUBLE, 1, 0, WORLD);
    } else if (world_rank == 1) {
        double got[3] = {0};
        MPI_Status status;
        MPI_Count count;
        MPI_Recv_c(got, 3, MPI_DOUBLE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_DOUBLE, &count);
        CHECK(count == 2 && got[0] == 1.5 && got[1] == 2.5 && got[2] == 0);
    }
}

static void sendrecv_round_a_ring(void)
{
    FOR_EACH_SIZE(bytes) {
        char *mine = new_pattern(bytes, world_rank), *got = new_pattern(bytes, 99);
        MPI_Status status = dirty_status();
        MPI_Sendrecv(mine, bytes, MPI_BYTE, right_rank(), 1, got, bytes, MPI_BYTE, left_rank(), 1,
                     WORLD, &status);
        CHECK_STATUS(status, left_rank(), 1, bytes);
        CHECK_PATTERN(got, bytes, left_rank());

        MPI_Sendrecv_replace(mine, bytes, MPI_BYTE, left_rank(), 2, right_rank(), 2, WORLD,
                             &status);
        CHECK_STATUS(status, right_rank(), 2, bytes);
        CHECK_PATTERN(mine, bytes, right_rank());
        free(mine);
        free(got);
    }
}

static void sendrecv_with_self(void)
{
    FOR_EACH_SIZE(bytes) {
        char *mine = new_pattern(bytes, 1), *got = new_pattern(bytes, 2);
        MPI_Status status = dirty_status();
        MPI_Sendrecv(mine, bytes, MPI_BYTE, 0, 5, got, bytes, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
                     MPI_COMM_SELF, &status);
        CHECK_STATUS(status, 0, 5, bytes);
        CHECK_PATTERN(got, bytes, 1);
        MPI_Sendrecv_replace(got, bytes, MPI_BYTE, world_rank, 6, world_rank, 6, WORLD, &status);
        CHECK_STATUS(status, world_rank, 6, bytes);
        CHECK_PATTERN(got, bytes, 1);
        free(mine);
        free(got);
    }
}

static void null_process(void)
{
    int value = 7;
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Rsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Status status = dirty_status();
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &status);
    CHECK_NULL_STATUS(status);
    CHECK_EQ(value, 7);
}

static void shift_along_an_open_line(void)
{
    int to = world_rank + 1 < world_size ? world_rank + 1 : MPI_PROC_NULL;
    int from = world_rank > 0 ? world_rank - 1 : MPI_PROC_NULL;
    int value = 10 + world_rank;
    MPI_Status status = dirty_status();
    MPI_Sendrecv_replace(&value, 1, MPI_INT, to, 0, from, 0, WORLD, &status);
    CHECK_EQ(status.MPI_SOURCE, from);
    CHECK_EQ(value, 10 + (world_rank > 0 ? from : 0));
}

/* The two sides' layouts differ, and neither's blocks line up with a transport's pieces. */
static void strided_to_strided(void)
{
    for (int blocks = 1; blocks <= 100000; blocks *= 10) {
        MPI_Datatype threes, fives;
        MPI_Type_vector(5 * blocks, 3, 4, MPI_INT, &threes);
        MPI_Type_vector(3 * blocks, 5, 7, MPI_INT, &fives);
        MPI_Type_commit(&threes);
        MPI_Type_commit(&fives);
        int *mine = calloc(20 * blocks, sizeof(int)), *got = calloc(21 * blocks, sizeof(int));
        for (int i = 0; i < 15 * blocks; i++)
            mine[i / 3 * 4 + i % 3] = i + 1;
        MPI_Sendrecv(mine, 1, threes, right_rank(), 0, got, 1, fives, left_rank(), 0, WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < 21 * blocks; i++)
            CHECK_EQ(got[i], i % 7 < 5 ? i / 7 * 5 + i % 7 + 1 : 0);
        free(mine);
        free(got);
        MPI_Type_free(&threes);
        MPI_Type_free(&fives);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(every_pair_and_size);
    RUN(status_counts_whole_elements);
    RUN(status_accessors);
    RUN(largest_tag);
    RUN(large_count_forms);
    RUN(sendrecv_round_a_ring);
    RUN(sendrecv_with_self);
    RUN(null_process);
    RUN(shift_along_an_open_line);
    RUN(strided_to_strided);
    return test_finish();
}
