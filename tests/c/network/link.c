/* Two ranks whose link is slow or cut. A script takes part through files. */
#include "check.h"

#include <unistd.h>

enum { LONG_MESSAGE = 3 << 20 };

static void announce(const char *text)
{
    puts(text);
    fflush(stdout);
}

static void exchange(int bytes, int round)
{
    int peer = 1 - world_rank;
    void *outgoing = new_pattern(bytes, round + world_rank), *incoming = malloc(bytes);
    MPI_Sendrecv(outgoing, bytes, MPI_BYTE, peer, 0, incoming, bytes, MPI_BYTE, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_PATTERN(incoming, bytes, round + peer);
    free(outgoing);
    free(incoming);
}

static void greet(void)
{
    exchange(8, 0);
}

static void talk_until_stopped(void)
{
    greet();
    announce("talking");
    for (int round = 0, stop = 0; !stop; round++) {
        exchange(round % 2 ? LONG_MESSAGE : 8, round);
        usleep(10000);
        stop = access("stop", F_OK) == 0;
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

/* Nothing is in flight, and no operation names the peer. */
static void wait_for_anyone(void)
{
    greet();
    announce("waiting");
    MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    FAIL("nobody sent this message");
}

/* For a time limit of 3 s. The first pause comes before there is a connection. */
static void compute_past_the_time_limit(void)
{
    for (int round = 0; round < 2; round++) {
        if (world_rank == 1)
            sleep(4);
        exchange(LONG_MESSAGE, round);
    }
}

/* More short messages than a receiver has credit or sockets have room for. */
static void flood_a_sleeper(void)
{
    enum { BYTES = 4000, MESSAGES = AMOUNT(4000, 600) };
    char data[BYTES];
    greet();
    if (world_rank == 1)
        sleep(atoi(getenv("WEFT_OFI_TIMEOUT")) + 2);
    for (int i = 0; i < MESSAGES; i++) {
        if (world_rank == 0) {
            fill_pattern(data, BYTES, i);
            MPI_Send(data, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, BYTES, i);
        }
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(greet);
    RUN(talk_until_stopped);
    RUN(wait_for_anyone);
    RUN(compute_past_the_time_limit);
    RUN(flood_a_sleeper);
    return test_finish();
}
