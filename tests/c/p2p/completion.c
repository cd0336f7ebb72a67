/* Every form of wait, test and status query (3.7.3 to 3.7.6). Each rank is its own sender, so it
 * decides which requests can complete. */
#include "p2p.h"

enum { COUNT = 5, HOLE = 2 };

static int values[COUNT];
static MPI_Request requests[COUNT];
static MPI_Status statuses[COUNT];

static void dirty_statuses(void)
{
    for (int i = 0; i < COUNT; i++)
        statuses[i] = dirty_status();
}

/* Request i receives tag i, except that one of them is null. */
static void post_receives(void)
{
    dirty_statuses();
    for (int i = 0; i < COUNT; i++) {
        values[i] = -1;
        requests[i] = MPI_REQUEST_NULL;
        if (i != HOLE)
            MPI_Irecv(&values[i], 1, MPI_INT, world_rank, i, WORLD, &requests[i]);
    }
}

static void release(int index)
{
    int value = 100 + index;
    MPI_Ssend(&value, 1, MPI_INT, world_rank, index, WORLD);
}

static void check_received(int index, MPI_Status status)
{
    CHECK_EQ(values[index], 100 + index);
    CHECK_STATUS(status, world_rank, index, sizeof(int));
}

static void check_completed(int index, MPI_Status status)
{
    check_received(index, status);
    CHECK(requests[index] == MPI_REQUEST_NULL);
}

static void wait_and_test(void)
{
    int done = 0;
    post_receives();
    CHECK(stays_pending(&requests[0]));
    release(0);
    while (!done)
        MPI_Test(&requests[0], &done, &statuses[0]);
    check_completed(0, statuses[0]);
    for (int i = 1; i < COUNT; i++) {
        if (i != HOLE)
            release(i);
        MPI_Wait(&requests[i], &statuses[i]);
        if (i != HOLE)
            check_completed(i, statuses[i]);
    }
    CHECK_EMPTY_STATUS(statuses[HOLE]);
}

static void any(void)
{
    int index, done;
    post_receives();
    MPI_Testany(COUNT, requests, &index, &done, &statuses[0]);
    CHECK(!done && index == MPI_UNDEFINED);
    const int order[] = {3, 0, 4, 1};
    for (int i = 0; i < LENGTH(order); i++) {
        release(order[i]);
        if (i % 2)
            MPI_Waitany(COUNT, requests, &index, &statuses[i]);
        else
            for (done = 0; !done;)
                MPI_Testany(COUNT, requests, &index, &done, &statuses[i]);
        CHECK_EQ(index, order[i]);
        check_completed(index, statuses[i]);
    }
}

static void all(void)
{
    for (int blocking = 0; blocking < 2; blocking++) {
        int done;
        post_receives();
        release(0);
        release(1);
        release(4);
        MPI_Testall(COUNT, requests, &done, statuses);
        /* Until all can complete, none does. */
        CHECK(!done && requests[0] != MPI_REQUEST_NULL && requests[4] != MPI_REQUEST_NULL);
        release(3);
        if (blocking)
            MPI_Waitall(COUNT, requests, statuses);
        else
            while (!done)
                MPI_Testall(COUNT, requests, &done, statuses);
        for (int i = 0; i < COUNT; i++)
            if (i != HOLE)
                check_completed(i, statuses[i]);
        CHECK_EMPTY_STATUS(statuses[HOLE]);
        int error = dirty_status().MPI_ERROR;
#ifdef MPICH
        if (blocking)
            error = MPI_SUCCESS;
#endif
        CHECK_EQ(statuses[3].MPI_ERROR, error);
    }
}

typedef int some_function(int, MPI_Request *, int *, int *, MPI_Status *);

static void complete_two(some_function *some, int first, int second)
{
    release(first);
    release(second);
    int completed, indices[COUNT];
    for (int left = 2; left > 0; left -= completed) {
        dirty_statuses();
        some(COUNT, requests, &completed, indices, statuses);
        CHECK(completed >= (some == MPI_Waitsome) && completed <= left);
        for (int i = 0; i < completed; i++) {
            CHECK(indices[i] == first || indices[i] == second);
            check_completed(indices[i], statuses[i]);
        }
    }
}

static void some(void)
{
    int completed, indices[COUNT];
    post_receives();
    MPI_Testsome(COUNT, requests, &completed, indices, statuses);
    CHECK_EQ(completed, 0);
    complete_two(MPI_Waitsome, 4, 1);
    complete_two(MPI_Testsome, 0, 3);
}

static void status_queries_leave_requests_alone(void)
{
    int done, index, completed, indices[COUNT];
    post_receives();
    MPI_Request_get_status(requests[3], &done, &statuses[0]);
    CHECK(!done);
    MPI_Request_get_status_any(COUNT, requests, &index, &done, &statuses[0]);
    CHECK(!done && index == MPI_UNDEFINED);

    release(3);
    while (!done)
        MPI_Request_get_status(requests[3], &done, &statuses[0]);
    check_received(3, statuses[0]);
    MPI_Request_get_status_any(COUNT, requests, &index, &done, &statuses[1]);
    CHECK(done && index == 3);
    check_received(3, statuses[1]);
    dirty_statuses();
    MPI_Request_get_status_some(COUNT, requests, &completed, indices, statuses);
    CHECK(completed == 1 && indices[0] == 3);
    check_received(3, statuses[0]);
    MPI_Request_get_status_all(COUNT, requests, &done, statuses);
    CHECK(!done);

    release(0);
    release(1);
    release(4);
    while (!done)
        MPI_Request_get_status_all(COUNT, requests, &done, statuses);
    check_received(4, statuses[4]);
    CHECK_EMPTY_STATUS(statuses[HOLE]);
    dirty_statuses();
    MPI_Waitall(COUNT, requests, statuses);
    check_completed(3, statuses[3]);
}

static void check_nothing_active(int count)
{
    int index = 0, done = 0, completed = 0, indices[COUNT];
    dirty_statuses();
    MPI_Waitany(count, requests, &index, &statuses[0]);
    CHECK_EQ(index, MPI_UNDEFINED);
    CHECK_EMPTY_STATUS(statuses[0]);
    MPI_Testany(count, requests, &index, &done, &statuses[1]);
    CHECK(done && index == MPI_UNDEFINED);
    CHECK_EMPTY_STATUS(statuses[1]);
    MPI_Waitsome(count, requests, &completed, indices, statuses);
    CHECK_EQ(completed, MPI_UNDEFINED);
    MPI_Testsome(count, requests, &completed, indices, statuses);
    CHECK_EQ(completed, MPI_UNDEFINED);
    MPI_Request_get_status_some(count, requests, &completed, indices, statuses);
    CHECK_EQ(completed, MPI_UNDEFINED);
    MPI_Waitall(count, requests, statuses);
    MPI_Testall(count, requests, &done, statuses);
    CHECK(done);
}

static void null_and_inactive_requests(void)
{
    requests[0] = MPI_REQUEST_NULL;
    MPI_Recv_init(values, 1, MPI_INT, world_rank, 0, WORLD, &requests[1]);
    for (int count = 0; count <= 2; count++)
        check_nothing_active(count);
    for (int i = 0; i < 2; i++) {
        int done = 0;
        dirty_statuses();
        MPI_Test(&requests[i], &done, &statuses[0]);
        CHECK(done);
        CHECK_EMPTY_STATUS(statuses[0]);
        MPI_Request_get_status(requests[i], &done, &statuses[1]);
        CHECK(done);
        CHECK_EMPTY_STATUS(statuses[1]);
    }
    CHECK(requests[1] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[1]);
}

/* Here the messages come from other ranks, so the waits really wait. */
static void server_takes_whoever_is_ready(void)
{
    enum { ROUNDS = 50 };
    if (world_rank != 0) {
        for (int round = 0; round < ROUNDS; round++)
            send_int(round, 0, 0);
        return;
    }
    int got[world_size], expected[world_size], client;
    MPI_Request pending[world_size];
    pending[0] = MPI_REQUEST_NULL;
    for (client = 1; client < world_size; client++) {
        expected[client] = 0;
        MPI_Irecv(&got[client], 1, MPI_INT, client, 0, WORLD, &pending[client]);
    }
    for (int left = ROUNDS * (world_size - 1); left > 0; left--) {
        MPI_Waitany(world_size, pending, &client, MPI_STATUS_IGNORE);
        CHECK_EQ(got[client], expected[client]++);
        if (expected[client] < ROUNDS)
            MPI_Irecv(&got[client], 1, MPI_INT, client, 0, WORLD, &pending[client]);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(wait_and_test);
    RUN(any);
    RUN(all);
    RUN(some);
    RUN(status_queries_leave_requests_alone);
    RUN(null_and_inactive_requests);
    RUN(server_takes_whoever_is_ready);
    return test_finish();
}
