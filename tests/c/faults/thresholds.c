/* Messages arrive whole at and around every size where a protocol or a pool may change.
 * Two ranks play. Any others are there because thresholds depend on the size of the job. */
#include "p2p.h"
#include "single_copy.h"

enum { LARGEST = (4 << 20) + 1, SHIFTS = 61, GUARD = 64 };

/* Each message is the next slice of this, so that stale data never passes for fresh. */
static char *source, *incoming;
static int messages_played;

/* The same bytes with gaps between them. */
static char *spread_source;
static MPI_Datatype even_bytes;

enum way { EXPECTED, UNEXPECTED, SYNCHRONOUS, WITH_GAPS, BOTH_WAYS };

static void send_in_way(enum way way, int shift, int bytes)
{
    MPI_Request request;
    if (way == UNEXPECTED) {
        MPI_Isend(source + shift, bytes, MPI_BYTE, 1, 0, WORLD, &request);
        signal_rank(1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (way == EXPECTED) {
        await_rank(1);
        MPI_Send(source + shift, bytes, MPI_BYTE, 1, 0, WORLD);
    } else if (way == SYNCHRONOUS) {
        MPI_Ssend(source + shift, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Send(spread_source + 2 * shift, bytes, even_bytes, 1, 0, WORLD);
    }
}

static void receive_in_way(enum way way, char *place, int room, MPI_Status *status)
{
    MPI_Request request;
    if (way == UNEXPECTED)
        await_rank(0);
    if (way == EXPECTED) {
        MPI_Irecv(place, room, MPI_BYTE, 0, 0, WORLD, &request);
        signal_rank(0);
        MPI_Wait(&request, status);
    } else {
        MPI_Recv(place, room, MPI_BYTE, 0, 0, WORLD, status);
    }
}

static void play(int bytes, enum way way)
{
    int shift = messages_played++ % SHIFTS, peer = 1 - world_rank;
    const char *message = source + shift;
    char *place = incoming + messages_played % 3;
    memset(place + bytes, '#', GUARD);
    MPI_Status status = dirty_status();
    if (way == BOTH_WAYS) {
        MPI_Sendrecv(message, bytes, MPI_BYTE, peer, 0, place, bytes, MPI_BYTE, peer, 0, WORLD,
                     &status);
    } else if (world_rank == 0) {
        send_in_way(way, shift, bytes);
        return;
    } else {
        receive_in_way(way, place, bytes + GUARD, &status);
    }
    CHECK_STATUS(status, peer, 0, bytes);
    if (memcmp(place, message, bytes) != 0)
        FAIL("a message of %d bytes, sent in way %d, arrived damaged", bytes, way);
    for (int i = 0; i < GUARD; i++)
        CHECK_EQ(place[bytes + i], '#');
}

static void play_range(int first, int last)
{
    for (int bytes = first; world_rank < 2 && bytes <= last && bytes <= LARGEST; bytes++)
        for (enum way way = EXPECTED; way <= BOTH_WAYS; way++)
            play(bytes, way);
}

/* Thresholds are 1, 1.25 or 1.5 times a power of two, and the small ones may be less a header. */
static void sizes_around_thresholds(void)
{
    enum { LONGEST_HEADER = 72, LARGEST_WITH_HEADER = 64 << 10 };
    play_range(0, 1100);
    for (int power = 1024; power < LARGEST; power *= 2)
        for (int size = power; size <= power / 2 * 3; size += power / 4)
            play_range(size - (size <= LARGEST_WITH_HEADER ? LONGEST_HEADER : 1), size + 1);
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
    for (int bytes = 8; world_rank < 2 && bytes <= 256 << 10; bytes *= 8)
        for (int count = 2; count <= 16384 && count * bytes <= 8 << 20; count *= 2)
            for (int off = -1; off <= 1; off++)
                burst(count + off, bytes);
}

/* One side loses single copy when the pair has already used it. */
static void single_copy_is_lost_midway(void)
{
    for (int rank = 0; rank < 2; rank++) {
        play_range(1 << 20, (1 << 20) + 1);
        if (rank == world_rank)
            deny_single_copy();
    }
    play_range(1 << 20, (1 << 20) + 1);
}

static void make_buffers(void)
{
    source = new_pattern(LARGEST + SHIFTS, 1);
    incoming = calloc(LARGEST + 2 * GUARD, 1);
    spread_source = calloc(LARGEST + SHIFTS, 2);
    for (int i = 0; i < LARGEST + SHIFTS; i++)
        spread_source[2 * i] = source[i];
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &even_bytes);
    MPI_Type_commit(&even_bytes);
}

int main(int argc, char **argv)
{
    test_init_denying_single_copy(argc, argv);
    if (world_rank < 2)
        make_buffers();
    RUN(sizes_around_thresholds);
    RUN(bursts_around_pool_sizes);
    RUN(single_copy_is_lost_midway);
    return test_finish();
}
