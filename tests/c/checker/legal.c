/* Correct programs whose ranks order their steps in ways that no message shows. */
#include "p2p.h"

#include <pthread.h>
#include <unistd.h>

static void *send_late(void *unused)
{
    usleep(200000);
    send_int(7, (world_rank + 1) % world_size, 0);
    return unused;
}

/* Every rank is in a receive, and only threads that have made no call yet can end that. */
static void a_thread_sends_later(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, send_late, NULL);
    CHECK_EQ(receive_int((world_rank + world_size - 1) % world_size, 0), 7);
    pthread_join(thread, NULL);
}

static void a_rank_polls_and_gives_up(void)
{
    int found;
    for (int i = 0; i < 200 && world_rank == 0; i++) {
        MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        usleep(1000);
    }
    MPI_Barrier(WORLD);
}

/* Each send is long, so it is pending while its rank's wildcard has matched already. */
static void wildcards_in_send_receives(void)
{
    static int sent[100000], received[100000];
    int next = (world_rank + 1) % world_size;
    MPI_Sendrecv(sent, 100000, MPI_INT, next, 0, received, 100000, MPI_INT, MPI_ANY_SOURCE, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        MPI_Sendrecv(sent, 100000, MPI_INT, 1, 1, received, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(received[0], 5);
    } else if (world_rank == 1) {
        send_int(5, 0, 1);
        MPI_Recv(received, 100000, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
    }
}

static void bytes_match_any_type(void)
{
    int value = world_rank, counts[world_size], places[world_size], all[world_size];
    for (int rank = 0; rank < world_size; rank++)
        counts[rank] = sizeof value, places[rank] = rank * sizeof value;
    MPI_Allgatherv(&value, 1, MPI_INT, all, counts, places, MPI_PACKED, WORLD);
    CHECK_EQ(all[world_size - 1], world_size - 1);
}

static void names_for_one_number_match(void)
{
    long value = world_rank + 1;
    MPI_Bcast(&value, 1, world_rank ? MPI_LONG : MPI_LONG_LONG, 0, WORLD);
    CHECK_EQ(value, 1);
}

/* Ranks take turns at one word under shared locks, by a ticket that only atomics pass on. */
static void atomics_order_accesses(void)
{
    int *words, turn, one = 1;
    MPI_Win win;
    MPI_Win_allocate(2 * sizeof *words, sizeof *words, MPI_INFO_NULL, WORLD, &words, &win);
    words[0] = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    for (turn = 0; turn != world_rank; MPI_Win_flush(0, win))
        MPI_Fetch_and_op(NULL, &turn, MPI_INT, 0, 0, MPI_NO_OP, win);
    MPI_Put(&world_rank, 1, MPI_INT, 0, 1, 1, MPI_INT, win);
    MPI_Win_flush(0, win);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    CHECK(world_rank != 0 || words[1] == world_size - 1);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    test_begin(argc, argv);
    RUN(a_thread_sends_later);
    RUN(a_rank_polls_and_gives_up);
    RUN(wildcards_in_send_receives);
    RUN(bytes_match_any_type);
    RUN(names_for_one_number_match);
    RUN(atomics_order_accesses);
    return test_finish();
}
