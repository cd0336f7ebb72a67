/* A message of more than 2^31 bytes, which is also more than one system call will copy. */
#include "p2p.h"

enum { MARK_BYTES = 4096, MARK_EVERY = 50000017 };
static const MPI_Count BYTES = (1LL << 31) + 123457;

/* Marks are patterns, spread through the message and at its very end. The rest is zeros. */
static MPI_Count mark_at(MPI_Count near)
{
    return near + MARK_BYTES < BYTES ? near : BYTES - MARK_BYTES;
}

static void arrives_whole(void)
{
    char *data = calloc(BYTES, 1);
    CHECK(data);
    if (world_rank == 0) {
        for (MPI_Count near = 0; near < BYTES + MARK_EVERY; near += MARK_EVERY)
            fill_pattern(data + mark_at(near), MARK_BYTES, near);
        MPI_Send_c(data, BYTES, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Count count;
        MPI_Probe(0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK_EQ(count, BYTES);
        MPI_Recv_c(data, count, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK_EQ(count, BYTES);
        CHECK_EQ(count_of(&status, MPI_BYTE), MPI_UNDEFINED);
        for (MPI_Count near = 0; near < BYTES + MARK_EVERY; near += MARK_EVERY)
            CHECK_PATTERN(data + mark_at(near), MARK_BYTES, near);
    }
    free(data);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(world_size, 2);
    RUN(arrives_whole);
    return test_finish();
}
