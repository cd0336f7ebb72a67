/* Programs that count on long sends being buffered. They are wrong, but on one node they must not
 * run for a while and then hang, whichever way the sender is trying and however it waits. */
#include "p2p.h"

#include <unistd.h>

/* More rounds than it takes a sender to come to its first trial of fetches. */
enum { BYTES = 200003, ROUNDS = 66, LONG_TAG = 1, SHORT_TAG = 2 };
enum waiting { BLOCKING, WAIT, WAITANY, TEST, PERSISTENT, WAITINGS };

static int peer;

static void send_before_receiving(enum waiting waiting, void *data, int round)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (waiting == BLOCKING) {
        MPI_Send(data, BYTES, MPI_BYTE, peer, LONG_TAG, WORLD);
    } else if (waiting == PERSISTENT) {
        MPI_Send_init(data, BYTES, MPI_BYTE, peer, LONG_TAG, WORLD, &request);
        MPI_Start(&request);
    } else {
        MPI_Isend(data, BYTES, MPI_BYTE, peer, LONG_TAG, WORLD, &request);
    }
    send_int(round, peer, SHORT_TAG);

    for (int done = waiting != TEST; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (waiting == WAITANY)
        MPI_Waitany(1, &request, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (waiting == PERSISTENT)
        MPI_Request_free(&request);
}

static void both_ranks_send_first(void)
{
    static char data[BYTES], place[BYTES];
    for (int round = 0; round < ROUNDS; round++) {
        fill_pattern(data, BYTES, round);
        send_before_receiving(round % WAITINGS, data, round);
        memset(data, 0, BYTES);
        MPI_Status status;
        MPI_Recv(place, BYTES, MPI_BYTE, peer, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, peer, LONG_TAG, BYTES);
        CHECK_PATTERN(place, BYTES, round);
        CHECK_EQ(receive_int(peer, MPI_ANY_TAG), round);
    }
}

/* The receiver is away until after the payload has followed the offer, which matches all the same. */
static void a_late_receiver_gets_the_message_once(void)
{
    static char place[BYTES];
    for (int round = 0; round < 6; round++) {
        if (world_rank == 0) {
            await_rank(1);
            send_pattern(BYTES, 1, LONG_TAG);
            send_int(round, 1, LONG_TAG);
            continue;
        }
        MPI_Request request;
        MPI_Message message;
        if (round % 2 == 0)
            MPI_Irecv(place, BYTES, MPI_BYTE, 0, LONG_TAG, WORLD, &request);
        signal_rank(0);
        if (round % 2 != 0)
            MPI_Mprobe(0, LONG_TAG, WORLD, &message, MPI_STATUS_IGNORE);
        usleep(40000);
        if (round % 2 != 0) {
            MPI_Iprobe(0, SHORT_TAG, WORLD, &(int){0}, MPI_STATUS_IGNORE);
            MPI_Imrecv(place, BYTES, MPI_BYTE, &message, &request);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_PATTERN(place, BYTES, LONG_TAG);
        memset(place, 0, BYTES);
        CHECK_EQ(receive_int(0, LONG_TAG), round);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    peer = 1 - world_rank;
    RUN(both_ranks_send_first);
    RUN(a_late_receiver_gets_the_message_once);
    return test_finish();
}
