/* Messages arrive whole at and around every size where a protocol or a pool may change. */
#include "p2p.h"
#include "single_copy.h"

enum { LARGEST = (8 << 20) + 1, SHIFTS = 61, GUARD = 64 };

/* Each message is the next slice of this, so that stale data never passes for fresh. */
static char *source, *incoming;
static int messages_played;

enum arrival { EXPECTED, UNEXPECTED, BOTH_WAYS };

static void play(int bytes, enum arrival arrival)
{
    const char *message = source + messages_played++ % SHIFTS;
    char *place = incoming + messages_played % 3;
    memset(place + bytes, '#', GUARD);
    MPI_Request request;
    MPI_Status status = dirty_status();
    if (arrival == BOTH_WAYS) {
        MPI_Sendrecv(message, bytes, MPI_BYTE, right_rank(), 0, place, bytes, MPI_BYTE, left_rank(),
                     0, WORLD, &status);
    } else if (world_rank == 0 && arrival == EXPECTED) {
        await_rank(1);
        MPI_Send(message, bytes, MPI_BYTE, 1, 0, WORLD);
        return;
    } else if (world_rank == 0) {
        MPI_Isend(message, bytes, MPI_BYTE, 1, 0, WORLD, &request);
        signal_rank(1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        return;
    } else if (arrival == EXPECTED) {
        MPI_Irecv(place, bytes + GUARD, MPI_BYTE, 0, 0, WORLD, &request);
        signal_rank(0);
        MPI_Wait(&request, &status);
    } else {
        await_rank(0);
        MPI_Recv(place, bytes + GUARD, MPI_BYTE, 0, 0, WORLD, &status);
    }
    CHECK_STATUS(status, left_rank(), 0, bytes);
    if (memcmp(place, message, bytes) != 0)
        FAIL("a message of %d bytes arrived damaged", bytes);
    for (int i = 0; i < GUARD; i++)
        CHECK_EQ(place[bytes + i], '#');
}

static void play_range(int first, int last)
{
    for (int bytes = first; bytes <= last && bytes <= LARGEST; bytes++)
        for (enum arrival arrival = EXPECTED; arrival <= BOTH_WAYS; arrival++)
            play(bytes, arrival);
}

/* Thresholds are powers of two or halfway between, and the small ones may be less a header. */
static void sizes_around_thresholds(void)
{
    enum { LONGEST_HEADER = 72, LARGEST_WITH_HEADER = 128 << 10 };
    play_range(0, 1100);
    for (int power = 1024; power < LARGEST; power *= 2) {
        play_range(power - (power <= LARGEST_WITH_HEADER ? LONGEST_HEADER : 1), power + 1);
        play_range(power / 2 * 3 - 1, power / 2 * 3 + 1);
    }
}

/* The receiver stays out of MPI at first, so that the burst fills rings and pools. */
static void burst(int count, int bytes)
{
    if (world_rank == 0) {
        MPI_Request *requests = calloc(count, sizeof *requests);
        for (int i = 0; i < count; i++)
            MPI_Isend(source + i % SHIFTS, bytes, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        free(requests);
        await_rank(1);
        return;
    }
    usleep(500);
    for (int i = 0; i < count; i++) {
        MPI_Recv(incoming, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (memcmp(incoming, source + i % SHIFTS, bytes) != 0)
            FAIL("message %d of %d, of %d bytes, arrived damaged", i, count, bytes);
    }
    signal_rank(0);
}

static void bursts_around_pool_sizes(void)
{
    for (int bytes = 8; bytes <= 256 << 10; bytes *= 8)
        for (int count = 2; count <= 16384 && count * bytes <= 8 << 20; count *= 2)
            for (int off = -1; off <= 1; off++)
                burst(count + off, bytes);
}

/* One side loses single copy when the pair has already used it. */
static void single_copy_is_lost_midway(void)
{
    for (int rank = 0; rank < world_size; rank++) {
        play_range(1 << 20, (1 << 20) + 1);
        if (rank == world_rank)
            deny_single_copy();
    }
    play_range(1 << 20, (1 << 20) + 1);
}

int main(int argc, char **argv)
{
    test_init_denying_single_copy(argc, argv);
    CHECK_EQ(world_size, 2);
    source = new_pattern(LARGEST + SHIFTS, 1);
    incoming = calloc(LARGEST + 2 * GUARD, 1);
    RUN(sizes_around_thresholds);
    RUN(bursts_around_pool_sizes);
    RUN(single_copy_is_lost_midway);
    return test_finish();
}
