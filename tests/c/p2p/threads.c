/* MPI_THREAD_MULTIPLE (11.6). */
#include "p2p.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = AMOUNT(100, 12) };

typedef void thread_body(int thread);

struct start {
    thread_body *body;
    int thread;
};

static void *start_thread(void *argument)
{
    struct start *start = argument;
    int is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    start->body(start->thread);
    return NULL;
}

/* The main thread is thread 0. */
static void on_threads(thread_body *body)
{
    pthread_t threads[THREADS];
    struct start starts[THREADS];
    for (int i = 1; i < THREADS; i++) {
        starts[i] = (struct start){body, i};
        CHECK_EQ(pthread_create(&threads[i], NULL, start_thread, &starts[i]), 0);
    }
    body(0);
    for (int i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static int size_for(int round)
{
    return round % 10 ? round * 13 : 200000 + round;
}

static void play_own_tag(int thread)
{
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        if (turn % 2 == world_rank)
            send_pattern(size_for(turn / 2), right_rank(), thread);
        else
            receive_pattern(size_for(turn / 2), left_rank(), thread);
    }
}

static void ping_pong_on_each_thread(void)
{
    on_threads(play_own_tag);
}

/* Only another thread of this same process can end each wait. */
static void relay(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (thread > 0)
            CHECK_EQ(receive_int(world_rank, thread), round);
        else if (round % 25 == 0)
            usleep(20000); /* Long enough for the others to fall asleep. */
        MPI_Ssend(&round, 1, MPI_INT, world_rank, (thread + 1) % THREADS, WORLD);
        if (thread == 0)
            CHECK_EQ(receive_int(world_rank, 0), round);
    }
}

static void blocked_thread_lets_others_through(void)
{
    on_threads(relay);
}

static atomic_int times_received[THREADS * ROUNDS];

static void share_one_stream(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        int tag = thread * ROUNDS + round;
        if (world_rank == 0) {
            send_pattern(size_for(tag), 1, tag);
            continue;
        }
        MPI_Message message;
        MPI_Status status;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        int bytes = count_of(&status, MPI_BYTE);
        CHECK_EQ(bytes, size_for(status.MPI_TAG));
        void *data = new_pattern(bytes, -1);
        MPI_Mrecv(data, bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        CHECK_PATTERN(data, bytes, status.MPI_TAG);
        times_received[status.MPI_TAG]++;
        free(data);
    }
}

static void matched_probes_give_each_message_to_one_thread(void)
{
    on_threads(share_one_stream);
    for (int tag = 0; tag < LENGTH(times_received); tag++)
        CHECK_EQ(times_received[tag], world_rank == 1);
}

static MPI_Comm own_comm[THREADS];

static void make_use_and_free(int thread)
{
    for (int round = 0; round < ROUNDS / 4; round++) {
        MPI_Comm comm;
        MPI_Datatype pair;
        MPI_Request requests[2];
        int mine[2] = {thread, round}, got[2], sums[2];
        MPI_Comm_dup(own_comm[thread], &comm);
        MPI_Type_contiguous(2, MPI_INT, &pair);
        MPI_Type_commit(&pair);
        MPI_Irecv(got, 1, pair, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
        MPI_Isend(mine, 1, pair, right_rank(), 0, comm, &requests[1]);
        MPI_Allreduce(mine, sums, 2, MPI_INT, MPI_SUM, comm);
        for (int done = 0; !done;)
            MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
        CHECK(got[0] == thread && got[1] == round);
        CHECK(sums[0] == world_size * thread && sums[1] == world_size * round);
        MPI_Type_free(&pair);
        MPI_Comm_free(&comm);
    }
}

static void handles_and_collectives_on_each_thread(void)
{
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &own_comm[i]);
    on_threads(make_use_and_free);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&own_comm[i]);
}

static MPI_Request never_matched;

static void wait_or_cancel(int thread)
{
    MPI_Request copy = never_matched;
    if (thread == 0) {
        MPI_Status status;
        MPI_Wait(&copy, &status);
        CHECK(was_cancelled(&status));
    } else if (thread == 1) {
        usleep(20000);
        MPI_Cancel(&copy);
    }
}

static void cancel_ends_another_threads_wait(void)
{
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &never_matched);
    on_threads(wait_or_cancel);
}

static MPI_Request partitioned;

static void wait_or_mark_ready(int thread)
{
    MPI_Request copy = partitioned;
    if (thread == 0) {
        MPI_Waitany(1, &copy, &(int){0}, MPI_STATUS_IGNORE);
    } else if (thread == 1 && world_rank == 0) {
        usleep(20000);
        MPI_Pready(0, copy);
    }
}

/* Nothing arrives at the sender, so only the completion itself can end its wait. */
static void a_last_partition_ends_another_threads_wait(void)
{
    int value = -1;
    if (world_rank == 0)
        MPI_Psend_init(&value, 1, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &partitioned);
    else
        MPI_Precv_init(&value, 1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &partitioned);
    for (int round = 0; round < 3; round++) {
        value = world_rank == 0 ? round : -1;
        MPI_Start(&partitioned);
        on_threads(wait_or_mark_ready);
        CHECK_EQ(value, round);
        if (world_rank == 0)
            signal_rank(1);
        else
            await_rank(0);
    }
    MPI_Request_free(&partitioned);
}

int main(int argc, char **argv)
{
    int provided, queried, is_main;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    test_begin(argc, argv);
    MPI_Query_thread(&queried);
    MPI_Is_thread_main(&is_main);
    CHECK(provided == MPI_THREAD_MULTIPLE && queried == provided && is_main);
    CHECK_EQ(world_size, 2);
    RUN(ping_pong_on_each_thread);
    RUN(blocked_thread_lets_others_through);
    RUN(matched_probes_give_each_message_to_one_thread);
    RUN(handles_and_collectives_on_each_thread);
    RUN(cancel_ends_another_threads_wait);
    RUN(a_last_partition_ends_another_threads_wait);
    return test_finish();
}
