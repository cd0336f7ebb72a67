/* What shared memory promises for long sends, beyond the standard. */
#include "outside_mpi.h"
#include "p2p.h"

enum { ROUNDS = 70, MEDIUM = 100003 };

/* The standard calls this unsafe, but it must not work at first and hang later. */
static void both_send_before_they_receive(void)
{
    int peer = 1 - world_rank;
    for (int round = 0; round < ROUNDS; round++) {
        send_pattern(MEDIUM, peer, round);
        receive_pattern(MEDIUM, peer, round);
    }
}

static void a_matched_send_ends_while_its_receiver_computes(void)
{
    enum { BYTES = 3 << 20 };
    char *data = new_pattern(BYTES, world_rank);
    for (int round = 0; round < 4; round++) {
        MPI_Request request;
        if (world_rank == 0) {
            if (round % 2) {
                MPI_Send(data, BYTES, MPI_BYTE, 1, 0, WORLD);
            } else {
                MPI_Isend(data, BYTES, MPI_BYTE, 1, 0, WORLD, &request);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            }
            announce_done();
        } else {
            MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Irecv(data, BYTES, MPI_BYTE, 0, 0, WORLD, &request);
            compute_until_done();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, BYTES, 0);
        }
        MPI_Barrier(WORLD);
    }
    free(data);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(both_send_before_they_receive);
    RUN(a_matched_send_ends_while_its_receiver_computes);
    return test_finish();
}
