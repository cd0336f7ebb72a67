/* The synchronous, ready and buffered send modes (3.4, 3.6). */
#include "p2p.h"

static void synchronous_send_waits_for_the_receive(void)
{
    FOR_EACH_SIZE(bytes) {
        if (world_rank == 0) {
            void *data = new_pattern(bytes, 1);
            MPI_Request request;
            MPI_Issend(data, bytes, MPI_BYTE, 1, 1, WORLD, &request);
            await_rank(1);
            CHECK(stays_pending(&request));
            signal_rank(1);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Ssend(data, bytes, MPI_BYTE, 1, 1, WORLD);
            free(data);
        } else {
            /* Seeing the message is not receiving it. */
            MPI_Probe(0, 1, WORLD, MPI_STATUS_IGNORE);
            signal_rank(0);
            await_rank(0);
            receive_pattern(bytes, 0, 1);
            receive_pattern(bytes, 0, 1);
        }
    }
}

static void blocking_synchronous_send_does_not_return_early(void)
{
    if (world_rank == 0) {
        MPI_Ssend(NULL, 0, MPI_BYTE, 1, 1, WORLD);
        send_int(5, 1, 2);
    } else {
        int value;
        MPI_Request later;
        MPI_Irecv(&value, 1, MPI_INT, 0, 2, WORLD, &later);
        MPI_Probe(0, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK(stays_pending(&later));
        receive_pattern(0, 0, 1);
        MPI_Wait(&later, MPI_STATUS_IGNORE);
        CHECK_EQ(value, 5);
    }
}

static void synchronous_send_to_self(void)
{
    FOR_EACH_SIZE(bytes) {
        void *data = new_pattern(bytes, 1);
        MPI_Request request;
        MPI_Issend(data, bytes, MPI_BYTE, world_rank, 1, WORLD, &request);
        CHECK(stays_pending(&request));
        receive_pattern(bytes, world_rank, 1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        free(data);
    }
}

static void ready_send(void)
{
    FOR_EACH_SIZE(bytes) {
        void *first = new_pattern(bytes, world_rank), *second = new_pattern(bytes, 5 + world_rank);
        MPI_Request requests[2];
        if (world_rank == 0) {
            await_rank(1);
            MPI_Rsend(first, bytes, MPI_BYTE, 1, 0, WORLD);
            MPI_Irsend(second, bytes, MPI_BYTE, 1, 0, WORLD, &requests[0]);
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        } else {
            MPI_Irecv(first, bytes, MPI_BYTE, 0, 0, WORLD, &requests[0]);
            MPI_Irecv(second, bytes, MPI_BYTE, 0, 0, WORLD, &requests[1]);
            signal_rank(0);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        CHECK_PATTERN(first, bytes, 0);
        CHECK_PATTERN(second, bytes, 5);
        free(first);
        free(second);
    }
}

static void buffered_pattern(int bytes, int tag, MPI_Comm comm)
{
    void *data = new_pattern(bytes, tag);
    if (tag % 2) {
        MPI_Bsend(data, bytes, MPI_BYTE, right_rank(), tag, comm);
    } else {
        MPI_Request request;
        MPI_Ibsend(data, bytes, MPI_BYTE, right_rank(), tag, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    fill_pattern(data, bytes, 99);
    free(data);
}

/* Both ranks send before either receives, into a buffer of exactly the size that 3.6 asks for. */
static void buffered_send_is_local(void)
{
    FOR_EACH_SIZE(bytes) {
        int size = 2 * (bytes + MPI_BSEND_OVERHEAD), detached_size;
        char *buffer = malloc(size + 1), *detached;
        MPI_Buffer_attach(buffer + 1, size);
        buffered_pattern(bytes, 1, WORLD);
        buffered_pattern(bytes, 2, WORLD);
        MPI_Barrier(WORLD);
        receive_pattern(bytes, left_rank(), 2);
        receive_pattern(bytes, left_rank(), 1);
        MPI_Buffer_detach(&detached, &detached_size);
        CHECK(detached == buffer + 1);
        CHECK_EQ(detached_size, size);
        free(buffer);
    }
}

static void buffer_space_is_reused_and_detach_waits(void)
{
    enum { BYTES = 300000, ROUNDS = AMOUNT(20, 4) };
    if (world_rank == 0) {
        int size = BYTES + MPI_BSEND_OVERHEAD;
        void *buffer = malloc(size);
        MPI_Buffer_attach(buffer, size);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Buffer_flush();
            buffered_pattern(BYTES, round, WORLD);
        }
        MPI_Buffer_detach(&buffer, &size);
        fill_pattern(buffer, size, 99);
        free(buffer);
    } else {
        for (int round = 0; round < ROUNDS; round++)
            receive_pattern(BYTES, 0, round);
    }
}

static void buffered_send_without_room_fails(void)
{
    test_return_errors();
    void *data = new_pattern(LARGE, 0), *buffer = malloc(1000);
    int size;
    CHECK_ERROR(MPI_Bsend(data, LARGE, MPI_BYTE, right_rank(), 0, WORLD), MPI_ERR_BUFFER);
    MPI_Buffer_attach(buffer, 1000);
    CHECK_ERROR(MPI_Buffer_attach(data, LARGE), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Bsend(data, LARGE, MPI_BYTE, right_rank(), 0, WORLD), MPI_ERR_BUFFER);
    MPI_Buffer_detach(&buffer, &size);
    CHECK_EQ(size, 1000);
    free(buffer);
    free(data);
}

static void automatic_buffer(void)
{
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    FOR_EACH_SIZE(bytes)
        buffered_pattern(bytes, 1, WORLD);
    MPI_Request flushed;
    MPI_Buffer_iflush(&flushed);
    FOR_EACH_SIZE(bytes)
        receive_pattern(bytes, left_rank(), 1);
    MPI_Wait(&flushed, MPI_STATUS_IGNORE);
    void *detached;
    int size;
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == MPI_BUFFER_AUTOMATIC);
}

static void communicator_buffer_comes_first(void)
{
    static char too_small[MPI_BSEND_OVERHEAD];
    int size = LARGE + MPI_BSEND_OVERHEAD;
    void *buffer = malloc(size), *detached;
    MPI_Buffer_attach(too_small, sizeof too_small);
    MPI_Comm_attach_buffer(WORLD, buffer, size);
    for (int tag = 0; tag < 2; tag++) {
        MPI_Request flushed;
        buffered_pattern(LARGE, tag, WORLD);
        MPI_Comm_iflush_buffer(WORLD, &flushed);
        receive_pattern(LARGE, left_rank(), tag);
        MPI_Wait(&flushed, MPI_STATUS_IGNORE);
    }
    MPI_Comm_flush_buffer(WORLD);
    MPI_Comm_detach_buffer(WORLD, &detached, &size);
    CHECK(detached == buffer);
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == too_small);
    free(buffer);
}

/* Must be the last case: rank 0 leaves the delivery to MPI_Finalize (11.2.2). */
static void send_buffered_message_and_finalize(void)
{
    static char buffer[LARGE + MPI_BSEND_OVERHEAD];
    if (world_rank == 0) {
        MPI_Buffer_attach(buffer, sizeof buffer);
        buffered_pattern(LARGE, 1, WORLD);
    } else {
        receive_pattern(LARGE, 0, 1);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(world_size, 2);
    RUN(synchronous_send_waits_for_the_receive);
    RUN(blocking_synchronous_send_does_not_return_early);
    RUN(synchronous_send_to_self);
    RUN(ready_send);
    RUN(buffered_send_is_local);
    RUN(buffer_space_is_reused_and_detach_waits);
    RUN(buffered_send_without_room_fails);
    RUN(automatic_buffer);
    RUN(communicator_buffer_comes_first);
    send_buffered_message_and_finalize();
    return test_finish();
}
