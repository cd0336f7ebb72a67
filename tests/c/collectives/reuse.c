/* Communicators, requests and windows that come and go, and so get the memory of earlier ones. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { ROUNDS = AMOUNT(300, 20), KEPT = 11, LONGEST = 40000 };

/* The same on every rank. */
static unsigned draw(unsigned below)
{
    static unsigned seed = 5;
    return rand_r(&seed) % below;
}

static void check_calls_on(MPI_Comm comm, int round)
{
    static int values[LONGEST];
    int rank, size, count = 1 + draw(2) * draw(LONGEST), root = draw(world_size);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int i = 0; i < count; i++)
        values[i] = round + i + rank;
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_MAX, comm);
    for (int i = 0; i < count; i++)
        CHECK_EQ(values[i], round + i + size - 1);
    /* Its root ends first, and may free the communicator while others still read. */
    fill_pattern(values, count, rank == root % size ? round : 0);
    MPI_Bcast(values, count, MPI_BYTE, root % size, comm);
    CHECK_PATTERN(values, count, round);
}

static void communicators_of_changing_groups(void)
{
    MPI_Comm kept[KEPT];
    for (int i = 0; i < KEPT; i++)
        MPI_Comm_dup(WORLD, &kept[i]);
    for (int round = 1; round <= ROUNDS; round++) {
        MPI_Comm *comm = &kept[draw(KEPT)];
        int late = draw(2 * world_size), outsider = draw(2 * world_size), order = draw(4) ? 1 : -1;
        /* A pending receive keeps the old communicator alive on one rank. */
        MPI_Request pending = MPI_REQUEST_NULL;
        if (world_rank == late)
            MPI_Irecv(NULL, 0, MPI_INT, 0, 0, *comm, &pending);
        MPI_Comm_free(comm);
        MPI_Comm_split(WORLD, world_rank == outsider, order * world_rank, comm);
        check_calls_on(*comm, round);
        if (world_rank == late)
            MPI_Cancel(&pending);
        MPI_Wait(&pending, MPI_STATUS_IGNORE);
        check_calls_on(kept[draw(KEPT)], round);
    }
    for (int i = 0; i < KEPT; i++)
        MPI_Comm_free(&kept[i]);
}

static void persistent_requests(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        int sum, value;
        MPI_Allreduce_init(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
        for (int starts = draw(3); starts > 0; starts--) {
            value = round + starts;
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_EQ(sum, value * world_size);
        }
        MPI_Request_free(&request);
    }
}

static void windows_that_live_side_by_side(void)
{
    struct { MPI_Win win; int *own, count, value; } kept[2 * KEPT] = {0};
    for (int round = 1; round <= ROUNDS + LENGTH(kept); round++) {
        __auto_type slot = &kept[round > ROUNDS ? round - ROUNDS - 1 : (int)draw(LENGTH(kept))];
        if (slot->value != 0) {
            CHECK_EQ(slot->own[0], world_size * slot->value);
            for (int i = 1; i < slot->count; i++)
                CHECK_EQ(slot->own[i], slot->value);
            MPI_Win_free(&slot->win);
        }
        if (round > ROUNDS)
            continue;
        slot->count = 1 + 700 * draw(3);
        slot->value = round;
        MPI_Win_allocate(slot->count * sizeof(int), 1, MPI_INFO_NULL, WORLD, &slot->own, &slot->win);
        for (int i = 0; i < slot->count; i++)
            slot->own[i] = i == 0 ? 0 : round;
        MPI_Barrier(WORLD);
        for (int rank = 0; rank < world_size; rank++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, slot->win);
            MPI_Accumulate(&round, 1, MPI_INT, rank, 0, 1, MPI_INT, MPI_SUM, slot->win);
            MPI_Win_unlock(rank, slot->win);
        }
        MPI_Barrier(WORLD);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(communicators_of_changing_groups);
    RUN(persistent_requests);
    RUN(windows_that_live_side_by_side);
    return test_finish();
}
