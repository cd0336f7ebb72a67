/* Nonblocking sends and receives, and what may happen to their arguments meanwhile (3.7). */
#include "p2p.h"

static void everyone_to_everyone_at_once(void)
{
    FOR_EACH_SIZE(bytes) {
        char *mine = new_pattern(bytes, world_rank), *got = new_pattern(bytes * world_size, 99);
        MPI_Request requests[2 * world_size];
        for (int rank = 0; rank < world_size; rank++)
            MPI_Isend(mine, bytes, MPI_BYTE, rank, 0, WORLD, &requests[rank]);
        for (int rank = 0; rank < world_size; rank++)
            MPI_Irecv(got + rank * bytes, bytes, MPI_BYTE, rank, 0, WORLD,
                      &requests[world_size + rank]);
        MPI_Waitall(2 * world_size, requests, MPI_STATUSES_IGNORE);
        for (int rank = 0; rank < world_size; rank++)
            CHECK_PATTERN(got + rank * bytes, bytes, rank);
        free(mine);
        free(got);
    }
}

/* A posted receive must complete a blocking send while its rank waits for something else. */
static void posted_receive_progresses_in_other_calls(void)
{
    void *data = new_pattern(LARGE, world_rank);
    if (world_rank == 0) {
        MPI_Ssend(data, LARGE, MPI_BYTE, 1, 0, WORLD);
        MPI_Barrier(WORLD);
    } else if (world_rank == 1) {
        MPI_Request request;
        MPI_Irecv(data, LARGE, MPI_BYTE, 0, 0, WORLD, &request);
        MPI_Barrier(WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_PATTERN(data, LARGE, 0);
    } else {
        MPI_Barrier(WORLD);
    }
    free(data);
}

static void nonblocking_sendrecv(void)
{
    FOR_EACH_SIZE(bytes) {
        char *mine = new_pattern(bytes, world_rank), *got = new_pattern(bytes, 99);
        MPI_Request request;
        MPI_Status status = dirty_status();
        MPI_Isendrecv(mine, bytes, MPI_BYTE, right_rank(), 1, got, bytes, MPI_BYTE, left_rank(), 1,
                      WORLD, &request);
        MPI_Wait(&request, &status);
        CHECK_PATTERN(got, bytes, left_rank());
        CHECK_STATUS(status, left_rank(), 1, bytes);

        MPI_Isendrecv_replace(mine, bytes, MPI_BYTE, left_rank(), 2, right_rank(), 2, WORLD,
                              &request);
        MPI_Wait(&request, &status);
        CHECK_PATTERN(mine, bytes, right_rank());
        CHECK_STATUS(status, right_rank(), 2, bytes);
        free(mine);
        free(got);
    }
}

static void null_process(void)
{
    int value = 7, done = 0;
    MPI_Request requests[2];
    MPI_Status statuses[2] = {dirty_status(), dirty_status()};
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Issend(&world_rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Testall(2, requests, &done, statuses);
    CHECK(done && value == 7);
    CHECK_NULL_STATUS(statuses[0]);
}

static void freed_request_still_delivers(void)
{
    FOR_EACH_SIZE(bytes) {
        void *data = new_pattern(bytes, 3);
        MPI_Request request;
        MPI_Isend(data, bytes, MPI_BYTE, right_rank(), 3, WORLD, &request);
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
        receive_pattern(bytes, left_rank(), 3);
        MPI_Barrier(WORLD);
        free(data);
    }
}

static void datatype_and_communicator_outlive_their_handles(void)
{
    enum { COUNT = 100000 };
    MPI_Comm comm;
    MPI_Datatype alternate;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    int *mine = calloc(2 * COUNT, sizeof(int)), *got = calloc(2 * COUNT, sizeof(int));
    for (int i = 0; i < 2 * COUNT; i++)
        mine[i] = i + world_rank;

    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(got, 1, alternate, MPI_ANY_SOURCE, 0, comm, &requests[0]);
    MPI_Isend(mine, 1, alternate, right_rank(), 0, comm, &requests[1]);
    MPI_Type_free(&alternate);
    MPI_Comm_free(&comm);
    MPI_Waitall(2, requests, statuses);
    CHECK_STATUS(statuses[0], left_rank(), 0, COUNT * sizeof(int));
    for (int i = 0; i < 2 * COUNT; i++)
        CHECK_EQ(got[i], i % 2 ? 0 : i + left_rank());
    free(mine);
    free(got);
}

static void many_outstanding_requests(void)
{
    enum { COUNT = AMOUNT(20000, 300) };
    static int mine[COUNT], got[COUNT];
    static MPI_Request requests[2 * COUNT];
    for (int i = 0; i < COUNT; i++) {
        mine[i] = i;
        MPI_Issend(&mine[i], 1, MPI_INT, right_rank(), 0, WORLD, &requests[i]);
    }
    for (int i = 0; i < COUNT; i++)
        MPI_Irecv(&got[i], 1, MPI_INT, left_rank(), 0, WORLD, &requests[COUNT + i]);
    MPI_Waitall(2 * COUNT, requests, MPI_STATUSES_IGNORE);
    CHECK(memcmp(mine, got, sizeof mine) == 0);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(everyone_to_everyone_at_once);
    RUN(posted_receive_progresses_in_other_calls);
    RUN(nonblocking_sendrecv);
    RUN(null_process);
    RUN(freed_request_still_delivers);
    RUN(datatype_and_communicator_outlive_their_handles);
    RUN(many_outstanding_requests);
    return test_finish();
}
