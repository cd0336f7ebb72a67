/* Partitioned communication (chapter 4). */
#include <pthread.h>

#include "p2p.h"

#define NO_INFO MPI_INFO_NULL

static void await_partition(MPI_Request request, int partition)
{
    for (int arrived = 0; !arrived;)
        MPI_Parrived(request, partition, &arrived);
}

static bool has_arrived(MPI_Request request, int partition)
{
    int arrived = -1;
    MPI_Parrived(request, partition, &arrived);
    return arrived;
}

static void free_both(MPI_Request requests[2])
{
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* Each partition is written just before it is marked, in a random order. */
static void pass_round_a_ring(int sent_parts, int received_parts, int unit, uint64_t *random)
{
    int sent_bytes = received_parts * unit, received_bytes = sent_parts * unit;
    int bytes = sent_parts * sent_bytes, *order = malloc(sent_parts * sizeof *order);
    char *mine = calloc(bytes + 1, 1), *got = calloc(bytes + 1, 1);
    MPI_Request requests[2];
    MPI_Precv_init(got, received_parts, received_bytes, MPI_BYTE, left_rank(), 7, WORLD, NO_INFO,
                   &requests[0]);
    MPI_Psend_init(mine, sent_parts, sent_bytes, MPI_BYTE, right_rank(), 7, WORLD, NO_INFO,
                   &requests[1]);
    for (int round = 1; round <= 3; round++) {
        char *source = new_pattern(bytes, 10 * round + world_rank);
        char *expected = new_pattern(bytes, 10 * round + left_rank());
        for (int i = 0; i < sent_parts; i++) {
            int other = next_random(random) % (i + 1);
            order[i] = order[other];
            order[other] = i;
        }
        /* In one round the data comes before its receive is started. */
        if (round != 2)
            MPI_Start(&requests[0]);
        MPI_Start(&requests[1]);
        for (int i = 0; i < sent_parts; i++) {
            memcpy(mine + order[i] * sent_bytes, source + order[i] * sent_bytes, sent_bytes);
            MPI_Pready(order[i], requests[1]);
        }
        if (round == 2) {
            MPI_Barrier(WORLD);
            MPI_Start(&requests[0]);
        }
        for (int i = received_parts - 1; i >= 0; i--) {
            await_partition(requests[0], i);
            CHECK(!memcmp(got + i * received_bytes, expected + i * received_bytes, received_bytes));
        }
        MPI_Status statuses[2] = {dirty_status()};
        MPI_Waitall(2, requests, statuses);
        CHECK_STATUS(statuses[0], left_rank(), 7, bytes);
        free(source);
        free(expected);
    }
    free_both(requests);
    free(order);
    free(mine);
    free(got);
}

static void the_two_ends_may_cut_differently(void)
{
    uint64_t shared = 1, own = world_rank;
    pass_round_a_ring(3, 2, 0, &own);
    pass_round_a_ring(1, 1, LARGE, &own);
    for (int trial = 0; trial < 30; trial++) {
        int sent = 1 + next_random(&shared) % 40, received = 1 + next_random(&shared) % 40;
        pass_round_a_ring(sent, received, 1 + next_random(&shared) % (trial < 10 ? 8 : 3000), &own);
    }
}

static void a_long_partition_leaves_before_the_others_are_ready(void)
{
    enum { PARTS = 4, COUNT = 50000 };
    static int mine[PARTS][COUNT], got[PARTS][COUNT][2];
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Request requests[2];
    MPI_Precv_init(got, PARTS, COUNT, spaced, left_rank(), 0, WORLD, NO_INFO, &requests[0]);
    MPI_Psend_init(mine, PARTS, COUNT, MPI_INT, right_rank(), 0, WORLD, NO_INFO, &requests[1]);
    MPI_Type_free(&spaced);
    for (int i = 0; i < PARTS * COUNT; i++)
        mine[i / COUNT][i % COUNT] = i + 1;
    MPI_Startall(2, requests);
    MPI_Pready(2, requests[1]);
    await_partition(requests[0], 2);
    CHECK_EQ(got[2][COUNT - 1][0], 3 * COUNT);
    CHECK(!has_arrived(requests[0], 1) && !has_arrived(requests[0], 3));
    CHECK(stays_pending(&requests[1]));
    MPI_Barrier(WORLD);
    MPI_Pready_range(0, 1, requests[1]);
    MPI_Pready_list(1, (int[]){3}, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < PARTS * COUNT; i++)
        CHECK(got[i / COUNT][i % COUNT][0] == i + 1 && got[i / COUNT][i % COUNT][1] == 0);
    free_both(requests);
}

static void requests_match_in_the_order_they_were_made(void)
{
    int mine[3] = {10, 11, 12}, got[3] = {0};
    MPI_Request receives[3], sends[3];
    for (int i = 0; i < 3; i++)
        MPI_Precv_init(&got[i], 1, 1, MPI_INT, left_rank(), 5, WORLD, NO_INFO, &receives[i]);
    MPI_Request_free(&receives[0]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 3; i++)
        MPI_Psend_init(&mine[i], 1, 1, MPI_INT, right_rank(), 5, WORLD, NO_INFO, &sends[i]);
    MPI_Request_free(&sends[0]);
    for (int i = 2; i > 0; i--) {
        MPI_Start(&sends[i]);
        MPI_Pready(0, sends[i]);
    }
    /* Plain messages match none of this, whatever their tag. */
    int sent = 99, received;
    MPI_Sendrecv(&sent, 1, MPI_INT, right_rank(), 5, &received, 1, MPI_INT, left_rank(), MPI_ANY_TAG,
                 WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(received, 99);
    MPI_Startall(2, receives + 1);
    MPI_Waitall(3, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    CHECK(got[0] == 0 && got[1] == 11 && got[2] == 12);
    free_both(receives + 1);
    free_both(sends + 1);
}

static void no_peer_or_no_partition(void)
{
    int data[2];
    MPI_Request requests[2];
    MPI_Status statuses[2] = {dirty_status()};
    MPI_Precv_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, NO_INFO, &requests[0]);
    MPI_Psend_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, NO_INFO, &requests[1]);
    CHECK(has_arrived(requests[0], 1) && has_arrived(MPI_REQUEST_NULL, 0));
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[1]);
    MPI_Waitall(2, requests, statuses);
    CHECK_NULL_STATUS(statuses[0]);
    free_both(requests);

    MPI_Precv_init(NULL, 0, 1, MPI_INT, left_rank(), 3, WORLD, NO_INFO, &requests[0]);
    MPI_Psend_init(NULL, 0, 1, MPI_INT, right_rank(), 3, WORLD, NO_INFO, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, statuses);
    CHECK_STATUS(statuses[0], left_rank(), 3, 0);
    free_both(requests);
}

enum { THREADS = 4, PER_THREAD = 64, PART_BYTES = 1000 };
static MPI_Request shared_send;

static void *mark_every_fourth(void *first)
{
    for (int i = 0; i < PER_THREAD; i++)
        MPI_Pready((intptr_t)first + i * THREADS, shared_send);
    return NULL;
}

static void threads_mark_one_request(void)
{
    int parts = THREADS * PER_THREAD, bytes = parts * PART_BYTES;
    char *mine = new_pattern(bytes, world_rank), *got = calloc(bytes, 1);
    MPI_Request requests[2];
    MPI_Precv_init(got, 1, bytes, MPI_BYTE, left_rank(), 0, WORLD, NO_INFO, &requests[0]);
    MPI_Psend_init(mine, parts, PART_BYTES, MPI_BYTE, right_rank(), 0, WORLD, NO_INFO, &requests[1]);
    MPI_Startall(2, requests);
    shared_send = requests[1];
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, mark_every_fourth, (void *)i);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK_PATTERN(got, bytes, left_rank());
    free_both(requests);
    free(mine);
    free(got);
}

static void mistakes_are_named(void)
{
    static int mine[2][20000], got[20000];
    MPI_Request receive, send;
    int flag;
    test_return_errors();
    CHECK_ERROR(MPI_Precv_init(got, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, NO_INFO, &receive),
                MPI_ERR_RANK, "MPI_ANY_SOURCE");
    CHECK_ERROR(MPI_Precv_init(got, 1, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, NO_INFO, &receive),
                MPI_ERR_TAG);
    CHECK_ERROR(MPI_Psend_init(mine, -1, 1, MPI_INT, 0, 0, WORLD, NO_INFO, &send), MPI_ERR_ARG,
                "partitions = -1");
    MPI_Precv_init(got, 1, 20000, MPI_INT, left_rank(), 0, WORLD, NO_INFO, &receive);
    MPI_Psend_init(mine, 2, 20000, MPI_INT, right_rank(), 0, WORLD, NO_INFO, &send);
    CHECK_ERROR(MPI_Pready(0, send), MPI_ERR_REQUEST, "not started");
    MPI_Start(&send);
    MPI_Start(&receive);
    CHECK_ERROR(MPI_Pready(0, receive), MPI_ERR_REQUEST, "MPI_Psend_init");
    CHECK_ERROR(MPI_Parrived(send, 0, &flag), MPI_ERR_REQUEST, "MPI_Precv_init");
    CHECK_ERROR(MPI_Parrived(receive, 1, &flag), MPI_ERR_ARG, "partition = 1");
    CHECK_ERROR(MPI_Pready_range(1, 2, send), MPI_ERR_ARG, "partition = 2");
    CHECK_ERROR(MPI_Cancel(&receive), MPI_ERR_REQUEST, "cancelled");
    MPI_Pready(0, send);
    CHECK_ERROR(MPI_Pready(0, send), MPI_ERR_ARG, "ready already");
    MPI_Pready(1, send);
    CHECK_ERROR(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "160000", "80000");
    CHECK_EQ(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Request_free(&receive);
    MPI_Request_free(&send);
}

static void a_short_message_checks_its_partitions_in_every_round(void)
{
    int mine[3], got[3];
    MPI_Request requests[2];
    test_return_errors();
    MPI_Precv_init(got, 1, 3, MPI_INT, left_rank(), 0, WORLD, NO_INFO, &requests[0]);
    MPI_Psend_init(mine, 3, 1, MPI_INT, right_rank(), 0, WORLD, NO_INFO, &requests[1]);
    for (int round = 0; round < 5; round++) {
        CHECK_ERROR(MPI_Pready(0, requests[1]), MPI_ERR_REQUEST, "not started");
        MPI_Startall(2, requests);
        CHECK_ERROR(MPI_Start(&requests[1]), MPI_ERR_REQUEST, "already active");
        CHECK_ERROR(MPI_Pready(-1, requests[1]), MPI_ERR_ARG, "partition = -1");
        CHECK_ERROR(MPI_Pready(3, requests[1]), MPI_ERR_ARG, "partition = 3");
        for (int i = 0; i < 3; i++) {
            CHECK(stays_pending(&requests[1]));
            mine[i] = 10 * round + i;
            CHECK_EQ((i + round) % 3 ? MPI_Pready(i, requests[1]) : MPI_Pready_range(i, i, requests[1]),
                     MPI_SUCCESS);
            CHECK_ERROR(MPI_Pready(i, requests[1]), MPI_ERR_ARG, "ready already");
        }
        CHECK_EQ(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
        CHECK(got[0] == 10 * round && got[1] == 10 * round + 1 && got[2] == 10 * round + 2);
    }
    free_both(requests);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    test_begin(argc, argv);
    RUN(the_two_ends_may_cut_differently);
    RUN(a_long_partition_leaves_before_the_others_are_ready);
    RUN(requests_match_in_the_order_they_were_made);
    RUN(no_peer_or_no_partition);
    RUN(threads_mark_one_request);
    RUN(mistakes_are_named);
    RUN(a_short_message_checks_its_partitions_in_every_round);
    return test_finish();
}
