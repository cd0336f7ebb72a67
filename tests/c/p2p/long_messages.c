/* Long messages. A sender tries each way for them in turn, so every case is played many times. */
#include "p2p.h"

enum { ROUNDS = AMOUNT(70, 4), MEDIUM = 100003, WINDOW = AMOUNT(48, 8), GUARD = 64 };

static int peer;

/* More than the link and the credit take at once, from buffers that no request has had before. */
static void windows_overflow_the_link(void)
{
    char *source = malloc(WINDOW * MEDIUM + ROUNDS), *place = malloc(WINDOW * MEDIUM);
    fill_pattern(source, WINDOW * MEDIUM + ROUNDS, 1);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[WINDOW];
        for (int i = 0; i < WINDOW; i++) {
            if (world_rank == 0)
                MPI_Isend(source + round + i * MEDIUM, MEDIUM, MPI_BYTE, 1, 0, WORLD, &requests[i]);
            else
                MPI_Irecv(place + i * MEDIUM, MEDIUM, MPI_BYTE, 0, 0, WORLD, &requests[i]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        CHECK(world_rank == 0 || memcmp(place, source + round, WINDOW * MEDIUM) == 0);
    }
    free(source);
    free(place);
}

static void they_keep_their_place_among_short_ones(void)
{
    static char source[MEDIUM + ROUNDS], place[MEDIUM];
    const int lengths[] = {8, MEDIUM, 0, MEDIUM / 2, MEDIUM, 3000};
    fill_pattern(source, sizeof source, 2);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[LENGTH(lengths)];
        for (int i = 0; i < LENGTH(lengths); i++)
            MPI_Isend(source + round, lengths[i], MPI_BYTE, peer, i, WORLD, &requests[i]);
        for (int i = 0; i < LENGTH(lengths); i++) {
            MPI_Status status;
            int count;
            if ((round + i) % 3 == 0)
                MPI_Probe(peer, i, WORLD, &status);
            MPI_Recv(place, MEDIUM, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            MPI_Get_count(&status, MPI_BYTE, &count);
            CHECK_EQ(status.MPI_TAG, i);
            CHECK_EQ(count, lengths[i]);
            CHECK(memcmp(place, source + round, count) == 0);
        }
        MPI_Waitall(LENGTH(lengths), requests, MPI_STATUSES_IGNORE);
    }
}

static void truncation_spares_what_follows_the_buffer(void)
{
    static char source[MEDIUM], place[MEDIUM + GUARD];
    fill_pattern(source, MEDIUM, 3);
    test_return_errors();
    for (int round = 0; round < ROUNDS; round++) {
        int room = round * (MEDIUM / ROUNDS);
        if (world_rank == 0) {
            CHECK_EQ(MPI_Send(source, MEDIUM, MPI_BYTE, 1, 0, WORLD), MPI_SUCCESS);
            continue;
        }
        memset(place, '#', sizeof place);
        CHECK_ERROR(MPI_Recv(place, room, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE),
                    MPI_ERR_TRUNCATE, "100003");
        CHECK(memcmp(place, source, room) == 0);
        for (size_t at = room; at < sizeof place; at++)
            CHECK_EQ(place[at], '#');
    }
}

static void the_sender_waits_for_something_else(void)
{
    enum { BYTES = 3 << 20 };
    char *source = malloc(BYTES + ROUNDS), *place = malloc(BYTES);
    fill_pattern(source, BYTES + ROUNDS, 4);
    for (int round = 0; round < ROUNDS / 4; round++) {
        if (world_rank == 0) {
            MPI_Request request;
            MPI_Isend(source + round, BYTES, MPI_BYTE, 1, 0, WORLD, &request);
            await_rank(1);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(place, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            signal_rank(0);
            CHECK(memcmp(place, source + round, BYTES) == 0);
        }
    }
    free(source);
    free(place);
}

static void longer_than_any_cache(void)
{
    enum { BYTES = AMOUNT(17 << 20, 1 << 20) + 5 };
    char *source = malloc(BYTES + 1), *place = malloc(BYTES + 3 + GUARD);
    fill_pattern(source, BYTES + 1, 5);
    memset(place, '#', BYTES + 3 + GUARD);
    MPI_Sendrecv(source + 1, BYTES, MPI_BYTE, peer, 0, place + 3, BYTES, MPI_BYTE, peer, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(memcmp(place + 3, source + 1, BYTES) == 0);
    CHECK(place[2] == '#' && place[3 + BYTES] == '#');
    free(source);
    free(place);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    peer = 1 - world_rank;
    RUN(windows_overflow_the_link);
    RUN(they_keep_their_place_among_short_ones);
    RUN(the_sender_waits_for_something_else);
    RUN(longer_than_any_cache);
    RUN(truncation_spares_what_follows_the_buffer);
    return test_finish();
}
