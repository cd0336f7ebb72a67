/* A message that has been started arrives while its sender makes no further MPI call (3.7.4). */
#include "outside_mpi.h"
#include "p2p.h"
#include "single_copy.h"

#include <unistd.h>

static void send_then_compute(int messages, int bytes)
{
    if (world_rank == 0) {
        void *data = new_pattern(bytes, 1);
        MPI_Request *requests = calloc(messages, sizeof *requests);
        for (int i = 0; i < messages; i++)
            MPI_Isend(data, bytes, MPI_BYTE, 1, 1, WORLD, &requests[i]);
        compute_until_done();
        MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
        free(requests);
        free(data);
    } else {
        /* Lets a burst fill whatever lies between the ranks. */
        usleep(10000);
        for (int i = 0; i < messages; i++)
            receive_pattern(bytes, 0, 1);
        announce_done();
    }
    MPI_Barrier(WORLD);
}

static void one_message(void)
{
    FOR_EACH_SIZE(bytes)
        send_then_compute(1, bytes);
}

static void burst_of_messages(void)
{
    send_then_compute(AMOUNT(20000, 500), 8);
    send_then_compute(AMOUNT(2000, 100), 5000);
}

static void strided_message(void)
{
    enum { COUNT = AMOUNT(500000, 100000) };
    int *data = calloc(2 * COUNT, sizeof *data);
    if (world_rank == 0) {
        MPI_Datatype alternate;
        MPI_Request request;
        MPI_Type_vector(COUNT, 1, 2, MPI_INT, &alternate);
        MPI_Type_commit(&alternate);
        for (int i = 0; i < 2 * COUNT; i++)
            data[i] = i;
        MPI_Isend(data, 1, alternate, 1, 1, WORLD, &request);
        compute_until_done();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Type_free(&alternate);
    } else {
        MPI_Recv(data, COUNT, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
        announce_done();
        for (int i = 0; i < COUNT; i++)
            CHECK_EQ(data[i], 2 * i);
    }
    free(data);
}

static void persistent_message(void)
{
    if (world_rank == 0) {
        void *data = new_pattern(LARGE, 1);
        MPI_Request request;
        MPI_Send_init(data, LARGE, MPI_BYTE, 1, 1, WORLD, &request);
        /* Lets the helper thread of the earlier cases go back to sleep. */
        usleep(100000);
        MPI_Start(&request);
        compute_until_done();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
        free(data);
    } else {
        receive_pattern(LARGE, 0, 1);
        announce_done();
    }
}

static void buffered_message(void)
{
    if (world_rank == 0) {
        int size = LARGE + MPI_BSEND_OVERHEAD;
        void *buffer = malloc(size), *data = new_pattern(LARGE, 1);
        MPI_Buffer_attach(buffer, size);
        MPI_Bsend(data, LARGE, MPI_BYTE, 1, 1, WORLD);
        compute_until_done();
        MPI_Buffer_detach(&buffer, &size);
        free(buffer);
        free(data);
    } else {
        receive_pattern(LARGE, 0, 1);
        announce_done();
    }
}

int main(int argc, char **argv)
{
    test_init_denying_single_copy(argc, argv);
    CHECK_EQ(world_size, 2);
    RUN(one_message);
    RUN(burst_of_messages);
    RUN(strided_message);
    RUN(persistent_message);
    RUN(buffered_message);
    return test_finish();
}
