/* Handles do not run out, and each still fits a 32-bit integer. */
#include "p2p.h"

static void a_million_communicators(void)
{
    enum { COUNT = 1000000, STEP = 9973 };
    MPI_Comm *comms = calloc(COUNT, sizeof *comms);
    for (int i = 0; i < COUNT; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        CHECK(MPI_Comm_fromint(MPI_Comm_toint(comms[i])) == comms[i]);
    }
    /* With one tag, and received in reverse, only the communicator tells these apart. */
    int values[COUNT / STEP + 1];
    MPI_Request sends[LENGTH(values)];
    for (int i = 0; i < LENGTH(values); i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, right_rank(), 0, comms[i * STEP], &sends[i]);
    }
    for (int i = LENGTH(values) - 1, got; i >= 0; i--) {
        MPI_Recv(&got, 1, MPI_INT, left_rank(), 0, comms[i * STEP], MPI_STATUS_IGNORE);
        CHECK_EQ(got, i);
    }
    MPI_Waitall(LENGTH(sends), sends, MPI_STATUSES_IGNORE);
    MPI_Barrier(comms[COUNT - 1]);
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_free(&comms[i]);
    free(comms);
}

static void four_million_requests(void)
{
    enum { COUNT = 4000000 };
    if (world_rank != 0)
        return;
    MPI_Request *requests = calloc(COUNT, sizeof *requests);
    int *values = calloc(COUNT, sizeof *values);
    for (int i = 0; i < COUNT; i++) {
        MPI_Irecv(&values[i], 1, MPI_INT, 0, 0, WORLD, &requests[i]);
        CHECK(MPI_Request_fromint(MPI_Request_toint(requests[i])) == requests[i]);
    }
    for (int i = 0; i < COUNT; i++)
        send_int(i, 0, 0);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(values[i], i);
    free(requests);
    free(values);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(a_million_communicators);
    RUN(four_million_requests);
    return test_finish();
}
