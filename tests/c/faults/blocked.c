/* A rank that is blocked for a second uses under 5% of a core. Each rank waits in another call. */
#include "p2p.h"
#include "usage.h"

#include <unistd.h>

enum wait { RECEIVE = 1, WAITANY, PROBE, SYNCHRONOUS_SEND, FULL_CHANNEL, BARRIER };
enum { BACKLOG = 20000 };

static void block_in(enum wait wait)
{
    static char data[200];
    MPI_Request request;
    int index;
    switch (wait) {
    case PROBE:
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
        /* fall through */
    case RECEIVE:
        await_rank(0);
        break;
    case WAITANY:
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, SIGNAL_TAG, WORLD, &request);
        MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
        break;
    case SYNCHRONOUS_SEND:
        MPI_Ssend(NULL, 0, MPI_BYTE, 0, SIGNAL_TAG, WORLD);
        break;
    case FULL_CHANNEL:
        for (int i = 0; i < BACKLOG; i++)
            MPI_Send(data, sizeof data, MPI_BYTE, 0, 0, WORLD);
        break;
    case BARRIER:
        break;
    }
}

static void release(enum wait wait)
{
    static char data[200];
    if (wait <= PROBE)
        signal_rank(wait);
    else if (wait == SYNCHRONOUS_SEND)
        await_rank(wait);
    for (int i = 0; wait == FULL_CHANNEL && i < BACKLOG; i++)
        MPI_Recv(data, sizeof data, MPI_BYTE, wait, 0, WORLD, MPI_STATUS_IGNORE);
}

static void blocked_rank_rests(void)
{
    MPI_Barrier(WORLD);
    long long before = processor_microseconds();
    if (world_rank == 0) {
        sleep(1);
        for (int rank = 1; rank < world_size; rank++)
            release(rank);
    } else {
        block_in(world_rank);
    }
    MPI_Barrier(WORLD);
    if (world_rank != 0)
        CHECK_BELOW(processor_microseconds() - before, 50000);
}

/* A message that comes just as its receiver falls asleep must still wake it. */
static void no_wake_up_is_lost(void)
{
    for (int pause = 0; pause < 20000 && world_rank < 2; pause += 1 + pause / 40) {
        if (world_rank == 0) {
            usleep(pause / 4);
            send_int(pause, 1, 0);
            await_rank(1);
        } else {
            CHECK_EQ(receive_int(0, 0), pause);
            signal_rank(0);
        }
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK(world_size <= BARRIER + 1);
    RUN(blocked_rank_rests);
    RUN(no_wake_up_is_lost);
    return test_finish();
}
