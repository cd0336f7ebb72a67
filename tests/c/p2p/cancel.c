/* Cancelling (3.8.4): either the cancellation or the communication succeeds, never both. */
#include "p2p.h"

static bool cancel_and_wait(MPI_Request *request)
{
    MPI_Status status = dirty_status();
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    return was_cancelled(&status);
}

static void cancelled_receive_leaves_its_neighbours(void)
{
    const int sources[] = {left_rank(), MPI_ANY_SOURCE}, tags[] = {1, MPI_ANY_TAG};
    for (int form = 0; form < 4; form++) {
        for (int victim = 0; victim < 3; victim++) {
            int got[3] = {-1, -1, -1};
            MPI_Request requests[3];
            for (int i = 0; i < 3; i++)
                MPI_Irecv(&got[i], 1, MPI_INT, sources[form / 2], tags[form % 2], WORLD,
                          &requests[i]);
            CHECK(cancel_and_wait(&requests[victim]));
            MPI_Barrier(WORLD);
            send_int(0, right_rank(), 1);
            send_int(1, right_rank(), 1);
            MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
            for (int i = 0; i < 3; i++)
                CHECK_EQ(got[i], i == victim ? -1 : i - (i > victim));
        }
    }
}

static void matched_operations_cannot_be_cancelled(void)
{
    FOR_EACH_SIZE(bytes) {
        void *mine = new_pattern(bytes, world_rank), *got = new_pattern(bytes, 99);
        MPI_Request send, receive;
        MPI_Irecv(got, bytes, MPI_BYTE, left_rank(), 1, WORLD, &receive);
        MPI_Barrier(WORLD);
        MPI_Issend(mine, bytes, MPI_BYTE, right_rank(), 1, WORLD, &send);
        for (int done = 0; !done;)
            MPI_Request_get_status(receive, &done, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        CHECK(!cancel_and_wait(&receive));
        CHECK(!cancel_and_wait(&send));
        CHECK_PATTERN(got, bytes, left_rank());
        free(mine);
        free(got);
    }
}

static void persistent_receive_restarts_after_cancel(void)
{
    int got = -1;
    MPI_Request request;
    MPI_Status status = dirty_status();
    MPI_Recv_init(&got, 1, MPI_INT, left_rank(), 1, WORLD, &request);
    MPI_Start(&request);
    CHECK(cancel_and_wait(&request));
    MPI_Start(&request);
    MPI_Barrier(WORLD);
    send_int(8, right_rank(), 1);
    MPI_Wait(&request, &status);
    CHECK_STATUS(status, left_rank(), 1, sizeof got);
    CHECK_EQ(got, 8);
    MPI_Request_free(&request);
}

/* Nothing will ever match these, so the wait can return only by cancelling them. */
static void unmatched_synchronous_send_is_cancelled(void)
{
    for (int to = 0; to < world_size; to++)
        FOR_EACH_SIZE(bytes) {
            void *data = new_pattern(bytes, 1);
            MPI_Request request;
            MPI_Issend(data, bytes, MPI_BYTE, to, 1, WORLD, &request);
            MPI_Barrier(WORLD);
            CHECK(cancel_and_wait(&request));
            free(data);
            MPI_Barrier(WORLD);
            int found;
            MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
            CHECK(!found);
            MPI_Barrier(WORLD);
        }
}

/* A backlog of sends, every other one of which is cancelled if it still can be. */
static void each_send_is_cancelled_or_delivered(void)
{
    enum { COUNT = AMOUNT(3000, 500), BYTES = 3000 };
    static int cancelled[COUNT];
    if (world_rank == 0) {
        static char data[COUNT][BYTES];
        static MPI_Request requests[COUNT];
        for (int i = 0; i < COUNT; i++) {
            fill_pattern(data[i], BYTES, i);
            MPI_Isend(data[i], BYTES, MPI_BYTE, 1, i, WORLD, &requests[i]);
        }
        for (int i = COUNT - 1; i >= 0; i -= 2)
            cancelled[i] = cancel_and_wait(&requests[i]);
        MPI_Send(cancelled, COUNT, MPI_INT, 1, SIGNAL_TAG, WORLD);
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
        return;
    }
    MPI_Recv(cancelled, COUNT, MPI_INT, 0, SIGNAL_TAG, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        if (!cancelled[i])
            receive_pattern(BYTES, 0, i);
    int found;
    MPI_Iprobe(0, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
}

static void cancel_races_with_the_match(void)
{
    for (int round = 0; round < 300; round++) {
        int bytes = round % 2 ? 4 : 100000;
        void *data = new_pattern(bytes, world_rank == 0 ? round : -1);
        MPI_Request request;
        if (world_rank == 0) {
            MPI_Issend(data, bytes, MPI_BYTE, 1, 1, WORLD, &request);
            send_int(cancel_and_wait(&request), 1, 2);
        } else {
            MPI_Irecv(data, bytes, MPI_BYTE, 0, 1, WORLD, &request);
            bool send_cancelled = receive_int(0, 2);
            if (send_cancelled)
                CHECK(cancel_and_wait(&request));
            else
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, bytes, send_cancelled ? -1 : round);
        }
        free(data);
        MPI_Barrier(WORLD);
    }
}

/* The example of 11.2.2: the destination may be in MPI_Finalize already. */
static void cancel_send_to_a_rank_that_finalizes(void)
{
    if (world_rank == 0) {
        MPI_Request request;
        MPI_Issend(&world_rank, 1, MPI_INT, 1, 1, WORLD, &request);
        await_rank(1);
        CHECK(cancel_and_wait(&request));
    } else {
        signal_rank(0);
    }
}

static void send_receive_is_cancelled(void)
{
    void *mine = new_pattern(LARGE, 1), *got = new_pattern(LARGE, 2);
    MPI_Request request;
    MPI_Isendrecv(mine, LARGE, MPI_BYTE, right_rank(), 5, got, LARGE, MPI_BYTE, left_rank(), 6,
                  WORLD, &request);
    CHECK(cancel_and_wait(&request));
    MPI_Barrier(WORLD);
    CHECK_PATTERN(got, LARGE, 2);
    free(mine);
    free(got);
}

/* A search from the front for each would run into the job's time limit. */
static void many_receives_are_cancelled_in_reverse(void)
{
    enum { COUNT = AMOUNT(500000, 5000) };
    MPI_Request *requests = malloc(COUNT * sizeof *requests);
    for (int i = 0; i < COUNT; i++)
        MPI_Irecv(NULL, 0, MPI_INT, left_rank(), 7, WORLD, &requests[i]);
    for (int i = COUNT - 1; i >= 0; i--)
        CHECK(cancel_and_wait(&requests[i]));
    free(requests);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(world_size, 2);
    RUN(cancelled_receive_leaves_its_neighbours);
    RUN(matched_operations_cannot_be_cancelled);
    RUN(persistent_receive_restarts_after_cancel);
    RUN(unmatched_synchronous_send_is_cancelled);
    RUN(each_send_is_cancelled_or_delivered);
    RUN(send_receive_is_cancelled);
    RUN(many_receives_are_cancelled_in_reverse);
    RUN(cancel_races_with_the_match);
    cancel_send_to_a_rank_that_finalizes();
    return test_finish();
}
