/* Matching order (3.5): seeded mixes of tags, sizes and wildcards, against a model of the rule. */
#include "p2p.h"

enum { COUNT = 120, TAGS = 4, ROUNDS = AMOUNT(30, 2), MOST_INTS = 30000 };

/* Rank 0's messages to rank 1, rank 1's receives, and the message that each receive must get. */
static struct plan {
    int send_tag[COUNT], send_ints[COUNT];
    int receive_source[COUNT], receive_tag[COUNT], expected[COUNT];
} plan;

static int (*buffers)[MOST_INTS];

/* A receive gets the earliest message that fits it and that no earlier receive got. */
static void make_plan(uint64_t seed)
{
    bool taken[COUNT] = {false};
    for (int i = 0; i < COUNT; i++) {
        plan.send_tag[i] = next_random(&seed) % TAGS;
        plan.send_ints[i] = 1 + next_random(&seed) % (i % 8 ? 40 : MOST_INTS);
    }
    for (int i = 0; i < COUNT; i++) {
        int wanted = next_random(&seed) % COUNT;
        while (taken[wanted])
            wanted = (wanted + 1) % COUNT;
        int tag = next_random(&seed) % 4 ? plan.send_tag[wanted] : MPI_ANY_TAG;
        int first = 0;
        while (taken[first] || (tag != MPI_ANY_TAG && plan.send_tag[first] != tag))
            first++;
        taken[first] = true;
        plan.receive_source[i] = next_random(&seed) % 3 ? 0 : MPI_ANY_SOURCE;
        plan.receive_tag[i] = tag;
        plan.expected[i] = first;
    }
}

/* Of the messages, `early` are sent before any receive is posted, and the rest after all are. */
static void follow_plan(MPI_Comm comm, int early)
{
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    if (world_rank == 0) {
        for (int i = 0; i <= COUNT; i++) {
            if (i == early) {
                signal_rank(1);
                await_rank(1);
            }
            if (i == COUNT)
                break;
            buffers[i][0] = buffers[i][plan.send_ints[i] - 1] = i;
            (i % 5 ? MPI_Isend : MPI_Issend)(buffers[i], plan.send_ints[i], MPI_INT, 1,
                                             plan.send_tag[i], comm, &requests[i]);
        }
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    } else if (world_rank == 1) {
        await_rank(0);
        for (int i = 0; i < COUNT; i++)
            MPI_Irecv(buffers[i], MOST_INTS, MPI_INT, plan.receive_source[i], plan.receive_tag[i],
                      comm, &requests[i]);
        signal_rank(0);
        MPI_Waitall(COUNT, requests, statuses);
        for (int i = 0; i < COUNT; i++) {
            int sent = plan.expected[i], ints = plan.send_ints[sent];
            CHECK_EQ(buffers[i][0], sent);
            CHECK_EQ(buffers[i][ints - 1], sent);
            CHECK_STATUS(statuses[i], 0, plan.send_tag[sent], ints * sizeof(int));
        }
    }
}

static void wildcards_keep_the_order(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    buffers = calloc(COUNT, sizeof *buffers);
    for (int round = 0; round < ROUNDS; round++) {
        make_plan(round);
        follow_plan(comm, round % 3 * COUNT / 2);
    }
    free(buffers);
    MPI_Comm_free(&comm);
}

static void blocking_receive_queues_behind_a_posted_one(void)
{
    for (int round = 0; round < AMOUNT(200, 20); round++) {
        if (world_rank == 0) {
            await_rank(1);
            send_int(1, 1, 0);
            send_int(2, 1, 0);
        } else if (world_rank == 1) {
            int first;
            MPI_Request request;
            MPI_Irecv(&first, 1, MPI_INT, round % 2 ? 0 : MPI_ANY_SOURCE,
                      round / 2 % 2 ? 0 : MPI_ANY_TAG, WORLD, &request);
            signal_rank(0);
            CHECK_EQ(receive_int(0, 0), 2);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_EQ(first, 1);
        }
    }
}

/* The blocking sends must not slip past nonblocking ones that are still waiting for room. */
static void blocking_send_queues_behind_a_backlog(void)
{
    enum { BACKLOG = AMOUNT(30000, 900) };
    static int values[BACKLOG];
    static MPI_Request requests[BACKLOG];
    for (int i = 0; i < BACKLOG; i++) {
        values[i] = i;
        requests[i] = MPI_REQUEST_NULL;
        if (world_rank == 1)
            CHECK_EQ(receive_int(0, 0), i);
        else if (world_rank == 0 && (i + 1) % (BACKLOG / 3) == 0)
            send_int(i, 1, 0);
        else if (world_rank == 0)
            MPI_Isend(&values[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(BACKLOG, requests, MPI_STATUSES_IGNORE);
}

static void any_source_keeps_each_senders_order(void)
{
    enum { EACH = AMOUNT(2000, 200) };
    if (world_rank != 0) {
        for (int i = 0; i < EACH; i++)
            send_int(i, 0, i % 7);
        return;
    }
    int *next = calloc(world_size, sizeof *next), value;
    for (int i = 0; i < EACH * (world_size - 1); i++) {
        MPI_Status status;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_EQ(value, next[status.MPI_SOURCE]++);
        CHECK_EQ(status.MPI_TAG, value % 7);
    }
    free(next);
}

static void communicators_and_collectives_do_not_mix(void)
{
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    int got = -1, sum, value = 1;
    MPI_Request wildcard;
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, right_rank(), 0, left_rank(), 0, other,
                         MPI_STATUS_IGNORE);
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, world_size);
    CHECK(stays_pending(&wildcard));
    MPI_Barrier(WORLD);
    send_int(9, right_rank(), 0);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    CHECK_EQ(got, 9);
    MPI_Comm_free(&other);
}

static void a_wildcard_receive_gets_what_the_same_probe_saw(void)
{
    for (int round = 0; round < AMOUNT(300, 10); round++) {
        if (world_rank != 0) {
            send_int(world_rank, 0, 4);
            await_rank(0);
            continue;
        }
        for (int sender = 1; sender < world_size; sender++) {
            MPI_Status seen;
            MPI_Probe(MPI_ANY_SOURCE, 4, WORLD, &seen);
            CHECK_EQ(receive_int(MPI_ANY_SOURCE, 4), seen.MPI_SOURCE);
        }
        for (int sender = 1; sender < world_size; sender++)
            signal_rank(sender);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(wildcards_keep_the_order);
    RUN(blocking_receive_queues_behind_a_posted_one);
    RUN(blocking_send_queues_behind_a_backlog);
    RUN(any_source_keeps_each_senders_order);
    RUN(a_wildcard_receive_gets_what_the_same_probe_saw);
    RUN(communicators_and_collectives_do_not_mix);
    return test_finish();
}
