/* Post-start-complete-wait and locks (12.5.2, 12.5.3). Needs 3 ranks or more. */
#include "rma.h"

#include <sched.h>

static MPI_Group group_of_rank(int rank)
{
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &group);
    MPI_Group_free(&world);
    return group;
}

static void values_travel_round_a_ring(void)
{
    MPI_Group left = group_of_rank(left_rank()), right = group_of_rank(right_rank());
    FOR_EACH_WINDOW(window, sizeof(int))
        for (int round = 1; round <= AMOUNT(200, 10); round++) {
            int value = round * world_size + world_rank, done = 0;
            int assertions = round % 3 == 0 ? MPI_MODE_NOCHECK : 0;
            MPI_Win_post(left, assertions, window.win);
            if (assertions)
                MPI_Barrier(WORLD);
            MPI_Win_start(right, assertions, window.win);
            MPI_Put(&value, 1, MPI_INT, right_rank(), at(window, right_rank(), 0), 1, MPI_INT,
                    window.win);
            MPI_Win_complete(window.win);
            if (round % 2)
                MPI_Win_wait(window.win);
            else
                while (!done)
                    MPI_Win_test(window.win, &done);
            CHECK_EQ(*(int *)window.memory, round * world_size + left_rank());
        }
}

/* Rank 2 posts at once and rank 1 late, so the first post to arrive is for the second epoch. */
static void an_early_post_is_kept_for_its_own_epoch(void)
{
    FOR_EACH_WINDOW(window, sizeof(int)) {
        int value;
        if (world_rank == 0) {
            for (int rank = 1; rank <= 2; rank++) {
                MPI_Win_start(group_of_rank(rank), 0, window.win);
                MPI_Get(&value, 1, MPI_INT, rank, at(window, rank, 0), 1, MPI_INT, window.win);
                MPI_Win_complete(window.win);
                CHECK_EQ(value, rank);
            }
        } else if (world_rank <= 2) {
            if (world_rank == 1)
                MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
            *(int *)window.memory = world_rank;
            MPI_Win_post(group_of_rank(0), MPI_MODE_NOPUT, window.win);
            if (world_rank == 2)
                MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
            MPI_Win_wait(window.win);
        }
    }
}

static int read_int(struct window window, int rank, int index)
{
    int value;
    MPI_Get(&value, 1, MPI_INT, rank, at(window, rank, index * sizeof value), 1, MPI_INT,
            window.win);
    MPI_Win_flush(rank, window.win);
    return value;
}

static void write_int(struct window window, int rank, int index, int value)
{
    MPI_Put(&value, 1, MPI_INT, rank, at(window, rank, index * sizeof value), 1, MPI_INT,
            window.win);
    MPI_Win_flush(rank, window.win);
}

/* A writer steps two counters one after the other. No holder of another lock sees them differ. */
static void exclusive_locks_exclude_every_other_kind(void)
{
    enum { ROUNDS = AMOUNT(150, 10), TARGET = 1 };
    FOR_EACH_WINDOW(window, 2 * sizeof(int)) {
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window.win);
            int count = read_int(window, TARGET, 0) + 1;
            write_int(window, TARGET, 0, count);
            sched_yield();
            write_int(window, TARGET, 1, count);
            MPI_Win_unlock(TARGET, window.win);

            bool all = (round + world_rank) % 2;
            if (all)
                MPI_Win_lock_all(0, window.win);
            else
                MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window.win);
            CHECK_EQ(read_int(window, TARGET, 0), read_int(window, TARGET, 1));
            if (all)
                MPI_Win_unlock_all(window.win);
            else
                MPI_Win_unlock(TARGET, window.win);
        }
        MPI_Barrier(WORLD);
        if (world_rank == TARGET)
            CHECK_EQ(*(int *)window.memory, ROUNDS * world_size);
    }
}

/* The readers keep the lock held between them until the writer has had its turn. */
static void readers_do_not_starve_a_writer(void)
{
    FOR_EACH_WINDOW(window, sizeof(int)) {
        if (world_rank != 0)
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win);
        MPI_Barrier(WORLD);
        if (world_rank == 0) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window.win);
            write_int(window, 1, 0, 1);
        }
        while (read_int(window, 1, 0) == 0) {
            sched_yield();
            MPI_Win_unlock(1, window.win);
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win);
        }
        MPI_Win_unlock(1, window.win);
    }
}

/* Rank 1 makes no MPI call until rank 0 has finished three whole epochs on its memory. */
static void the_target_need_not_call_mpi(void)
{
    enum { COUNT = AMOUNT(100000, 10000) };
    static int ones[COUNT], fetched[COUNT];
    for (int i = 0; i < COUNT; i++)
        ones[i] = 1;
    MPI_Datatype alternate = strided(COUNT, 2, MPI_INT);
    FOR_EACH_WINDOW(window, 2 * sizeof ones) {
        volatile int *flag = (int *)window.memory + 1;
        if (world_rank == 1) {
            while (*flag == 0)
                continue;
        } else if (world_rank == 0) {
            MPI_Aint start = at(window, 1, 0);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window.win);
            MPI_Put(ones, COUNT, MPI_INT, 1, start, 1, alternate, window.win);
            MPI_Win_unlock(1, window.win);

            MPI_Win_lock_all(0, window.win);
            MPI_Get_accumulate(ones, COUNT, MPI_INT, fetched, COUNT, MPI_INT, 1, start, 1,
                               alternate,
                               MPI_SUM, window.win);
            MPI_Win_unlock_all(window.win);
            CHECK(memcmp(fetched, ones, sizeof ones) == 0);

            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win);
            CHECK_EQ(read_int(window, 1, 2), 2);
            write_int(window, 1, 1, 1);
            MPI_Win_unlock(1, window.win);
        }
    }
    MPI_Type_free(&alternate);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(values_travel_round_a_ring);
    RUN(an_early_post_is_kept_for_its_own_epoch);
    RUN(exclusive_locks_exclude_every_other_kind);
    RUN(readers_do_not_starve_a_writer);
    RUN(the_target_need_not_call_mpi);
    return test_finish();
}
