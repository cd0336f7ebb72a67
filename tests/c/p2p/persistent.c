/* Persistent requests (3.9). */
#include "p2p.h"

typedef int init_function(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void restart_round_a_ring(init_function *send_init, int bytes)
{
    char *mine = new_pattern(bytes, 0), *got = new_pattern(bytes, 0);
    MPI_Request requests[2];
    MPI_Recv_init(got, bytes, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
    send_init(mine, bytes, MPI_BYTE, right_rank(), 4, WORLD, &requests[1]);
    for (int round = 1; round <= 2; round++) {
        /* The data is read at each start, not when the request is made. */
        fill_pattern(mine, bytes, 10 * round + world_rank);
        MPI_Start(&requests[0]);
        MPI_Barrier(WORLD);
        MPI_Start(&requests[1]);
        MPI_Status statuses[2] = {dirty_status()};
        MPI_Waitall(2, requests, statuses);
        CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL);
        CHECK_STATUS(statuses[0], left_rank(), 4, bytes);
        CHECK_PATTERN(got, bytes, 10 * round + left_rank());
    }
    for (int i = 0; i < 2; i++) {
        MPI_Request_free(&requests[i]);
        CHECK(requests[i] == MPI_REQUEST_NULL);
    }
    free(mine);
    free(got);
}

static void every_mode_and_size(void)
{
    init_function *modes[] = {MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init};
    int size = 3 * (LARGE + MPI_BSEND_OVERHEAD);
    void *buffer = malloc(size);
    MPI_Buffer_attach(buffer, size);
    for (int mode = 0; mode < LENGTH(modes); mode++)
        FOR_EACH_SIZE(bytes)
            restart_round_a_ring(modes[mode], bytes);
    MPI_Buffer_detach(&buffer, &size);
    free(buffer);
}

static void startall_after_the_type_is_freed(void)
{
    int mine[3], got[3] = {0};
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Request requests[2];
    MPI_Ssend_init(mine, 1, ends, right_rank(), 0, WORLD, &requests[0]);
    MPI_Recv_init(got, 1, ends, left_rank(), 0, WORLD, &requests[1]);
    MPI_Type_free(&ends);
    for (int round = 0; round < 20; round++) {
        mine[0] = mine[1] = round;
        mine[2] = world_rank;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(got[0] == round && got[1] == 0 && got[2] == left_rank());
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void inactive_receive_matches_nothing(void)
{
    int untouched = -1;
    MPI_Request inactive, send;
    MPI_Recv_init(&untouched, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &inactive);
    MPI_Isend(&world_rank, 1, MPI_INT, right_rank(), 0, WORLD, &send);
    CHECK_EQ(receive_int(left_rank(), 0), left_rank());
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK_EQ(untouched, -1);
    MPI_Request_free(&inactive);
}

static void freeing_an_active_send_still_delivers(void)
{
    void *data = new_pattern(LARGE, 2);
    MPI_Request request;
    MPI_Send_init(data, LARGE, MPI_BYTE, right_rank(), 2, WORLD, &request);
    MPI_Start(&request);
    MPI_Request_free(&request);
    receive_pattern(LARGE, left_rank(), 2);
    MPI_Barrier(WORLD);
    free(data);
}

static void null_process(void)
{
    int value = 7;
    MPI_Request requests[2];
    MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Send_init(&world_rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Status statuses[2] = {dirty_status()};
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        CHECK_NULL_STATUS(statuses[0]);
    }
    CHECK_EQ(value, 7);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(every_mode_and_size);
    RUN(startall_after_the_type_is_freed);
    RUN(inactive_receive_matches_nothing);
    RUN(freeing_an_active_send_still_delivers);
    RUN(null_process);
    return test_finish();
}
