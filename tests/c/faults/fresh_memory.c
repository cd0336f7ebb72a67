/* For valgrind: whatever arrives counts as initialised, however it came and whatever was sent before. */
#include "p2p.h"

/* A reply may come in the very bytes that carried the request. */
static void replies_to_uninitialised_requests(void)
{
    for (int round = 0; round < 8; round++) {
        for (int bytes = 8; bytes <= 32 << 10; bytes *= 4) {
            char *fresh = malloc(bytes);
            int peer = 1 - world_rank;
            if (world_rank == round % 2) {
                MPI_Send(fresh, bytes, MPI_BYTE, peer, 0, WORLD);
                MPI_Recv(fresh, bytes, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
                CHECK_PATTERN(fresh, bytes, 1);
            } else {
                MPI_Recv(fresh, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
                send_pattern(bytes, peer, 1);
            }
            free(fresh);
        }
    }
}

static void collectives_after_uninitialised_ones(void)
{
    for (int bytes = 8; bytes <= 32 << 10; bytes *= 4) {
        char *fresh = malloc(bytes), *all = malloc(2 * bytes), *mine = new_pattern(bytes, world_rank);
        for (int round = 0; round < 4; round++)
            MPI_Allgather(round % 2 ? mine : fresh, bytes, MPI_BYTE, all, bytes, MPI_BYTE, WORLD);
        CHECK_PATTERN(all, bytes, 0);
        CHECK_PATTERN(all + bytes, bytes, 1);
        free(fresh);
        free(all);
        free(mine);
    }
}

/* These are the calls in which one rank would write to the other's memory. */
static void long_transfers(void)
{
    enum { BYTES = 1 << 20 };
    int peer = 1 - world_rank;
    char *mine = new_pattern(BYTES, world_rank), *received = malloc(BYTES);
    char *gathered = malloc(2 * BYTES), *exposed = malloc(BYTES);
    if (world_rank == 0) {
        MPI_Send(mine, BYTES, MPI_BYTE, peer, 0, WORLD);
    } else {
        MPI_Recv(received, BYTES, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(received, BYTES, peer);
    }
    MPI_Gather(mine, BYTES, MPI_BYTE, gathered, BYTES, MPI_BYTE, 0, WORLD);
    if (world_rank == 0)
        CHECK_PATTERN(gathered + BYTES, BYTES, 1);

    MPI_Win window;
    MPI_Win_create(exposed, BYTES, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(mine, BYTES, MPI_BYTE, peer, 0, BYTES, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK_PATTERN(exposed, BYTES, peer);
    MPI_Win_free(&window);
    free(mine);
    free(received);
    free(gathered);
    free(exposed);
}

/* The one case that valgrind must object to. */
static void overrun(void)
{
    char *short_buffer = malloc(100), data[200] = {0};
    MPI_Sendrecv(data, 104, MPI_BYTE, 0, 0, short_buffer, 104, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    free(short_buffer);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(replies_to_uninitialised_requests);
    RUN(collectives_after_uninitialised_ones);
    RUN(long_transfers);
    if (argc > 1)
        RUN(overrun);
    return test_finish();
}
