/* What programs do, rather than what benchmarks do: odd sizes, and buffers that are unaligned,
 * taken in turn from a pool, written before each call and read after it. Any number of ranks. */
#include "harness.h"

#include <stdlib.h>

#define WORLD MPI_COMM_WORLD

/* A pool this large stays in no core's own cache. Blocks hold ints, so they are 4 bytes off a line. */
enum { POOL_BYTES = 4 << 20, MISALIGNMENT = 4, MOST_BUFFERS = 7, PIECES = 24, TAG = 5 };

static const int counts[] = {3, 191, 2777, 24999, 308641};

struct trial {
    const struct pattern *pattern;
    int count;
    int *send, *receive;
    /* The ranks on either side, and the number of this iteration. */
    int next, previous, turn;
    char *pools[2];
    size_t buffer_bytes;
    int buffers;
    MPI_Op user_sum;
};

static void fill(int *block, int count, int first)
{
    for (int i = 0; i < count; i++)
        block[i] = first + i;
}

static void check(const int *block, int count, int first, int step)
{
    int differences = 0;
    for (int i = 0; i < count; i++)
        differences |= block[i] ^ (first + i * step);
    bench_check(differences == 0, "the received data");
}

/* A token goes once round the ring, so with two ranks this is a ping-pong. */
static void relay(struct trial *t, void (*send)(struct trial *), void (*receive)(struct trial *))
{
    for (int step = 0; step < 2; step++) {
        if (step == (bench_rank != 0)) {
            fill(t->send, t->count, t->turn);
            send(t);
        } else {
            receive(t);
            check(t->receive, t->count, t->turn, 1);
        }
    }
}

#define OUTGOING t->send, t->count, MPI_INT, t->next, TAG, WORLD
#define INCOMING t->receive, t->count, MPI_INT, t->previous, TAG, WORLD

static void send_standard(struct trial *t) { MPI_Send(OUTGOING); }
static void send_synchronous(struct trial *t) { MPI_Ssend(OUTGOING); }
static void send_buffered(struct trial *t) { MPI_Bsend(OUTGOING); }
static void receive_named(struct trial *t) { MPI_Recv(INCOMING, MPI_STATUS_IGNORE); }

static void test_until_done(MPI_Request *request)
{
    for (int done = false; !done;)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
}

static void send_tested(struct trial *t)
{
    MPI_Request request;
    MPI_Isend(OUTGOING, &request);
    test_until_done(&request);
}

static void receive_tested(struct trial *t)
{
    MPI_Request request;
    MPI_Irecv(INCOMING, &request);
    test_until_done(&request);
}

static int count_in(const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    return count;
}

static void receive_any(struct trial *t)
{
    MPI_Status status;
    MPI_Recv(t->receive, t->count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    bench_check(status.MPI_SOURCE == t->previous && count_in(&status) == t->count, "the status");
}

static void receive_probed(struct trial *t)
{
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, TAG, WORLD, &status);
    MPI_Recv(t->receive, count_in(&status), MPI_INT, status.MPI_SOURCE, TAG, WORLD, &status);
}

static void receive_matched(struct trial *t)
{
    MPI_Status status;
    MPI_Message message;
    MPI_Mprobe(t->previous, MPI_ANY_TAG, WORLD, &message, &status);
    MPI_Mrecv(t->receive, count_in(&status), MPI_INT, &message, &status);
}

static void standard(struct trial *t) { relay(t, send_standard, receive_named); }
static void synchronous(struct trial *t) { relay(t, send_synchronous, receive_named); }
static void buffered(struct trial *t) { relay(t, send_buffered, receive_named); }
static void tested(struct trial *t) { relay(t, send_tested, receive_tested); }
static void wildcards(struct trial *t) { relay(t, send_standard, receive_any); }
static void probed(struct trial *t) { relay(t, send_standard, receive_probed); }
static void matched(struct trial *t) { relay(t, send_standard, receive_matched); }

static void shift(struct trial *t)
{
    fill(t->send, t->count, t->turn);
    MPI_Sendrecv(t->send, t->count, MPI_INT, t->next, TAG, INCOMING, MPI_STATUS_IGNORE);
    check(t->receive, t->count, t->turn, 1);
}

static void halo(struct trial *t)
{
    MPI_Request requests[4];
    int count = t->count;
    MPI_Irecv(INCOMING, &requests[0]);
    MPI_Irecv(t->receive + count, count, MPI_INT, t->next, TAG + 1, WORLD, &requests[1]);
    fill(t->send, 2 * count, t->turn);
    MPI_Isend(OUTGOING, &requests[2]);
    MPI_Isend(t->send + count, count, MPI_INT, t->previous, TAG + 1, WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    check(t->receive, 2 * count, t->turn, 1);
}

/* Many pieces each way, dealt with as they arrive. */
static void pieces(struct trial *t)
{
    MPI_Request sends[PIECES], receives[PIECES];
    int count = (t->count + PIECES - 1) / PIECES, index;
    for (int i = 0; i < PIECES; i++)
        MPI_Irecv(t->receive + i * count, count, MPI_INT, t->previous, i, WORLD, &receives[i]);
    for (int i = PIECES - 1; i >= 0; i--) {
        fill(t->send + i * count, count, t->turn + i);
        MPI_Isend(t->send + i * count, count, MPI_INT, t->next, i, WORLD, &sends[i]);
    }
    for (int i = 0; i < PIECES; i++) {
        MPI_Waitany(PIECES, receives, &index, MPI_STATUS_IGNORE);
        check(t->receive + index * count, count, t->turn + index, 1);
    }
    MPI_Waitall(PIECES, sends, MPI_STATUSES_IGNORE);
}

static void bcast(struct trial *t)
{
    int root = t->turn % bench_ranks;
    if (bench_rank == root)
        fill(t->receive, t->count, t->turn);
    MPI_Bcast(t->receive, t->count, MPI_INT, root, WORLD);
    check(t->receive, t->count, t->turn, 1);
}

static void allreduce_in_place(struct trial *t)
{
    fill(t->receive, t->count, t->turn - bench_rank);
    MPI_Allreduce(MPI_IN_PLACE, t->receive, t->count, MPI_INT, MPI_MAX, WORLD);
    check(t->receive, t->count, t->turn, 1);
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0, end = *count; i < end; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void allreduce_by_user(struct trial *t)
{
    fill(t->send, t->count, t->turn);
    MPI_Allreduce(t->send, t->receive, t->count, MPI_INT, t->user_sum, WORLD);
    check(t->receive, t->count, t->turn * bench_ranks, bench_ranks);
}

/* The root stays, as it does in most programs. */
static void reduce(struct trial *t)
{
    fill(t->send, t->count, t->turn);
    MPI_Reduce(t->send, t->receive, t->count, MPI_INT, MPI_SUM, 0, WORLD);
    if (bench_rank == 0)
        check(t->receive, t->count, t->turn * bench_ranks, bench_ranks);
}

static void gather(struct trial *t)
{
    fill(t->send, t->count, t->turn + bench_rank * t->count);
    MPI_Gather(t->send, t->count, MPI_INT, t->receive, t->count, MPI_INT, 0, WORLD);
    if (bench_rank == 0)
        check(t->receive, t->count * bench_ranks, t->turn, 1);
}

static void allgather_in_place(struct trial *t)
{
    fill(t->receive + bench_rank * t->count, t->count, t->turn + bench_rank * t->count);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, t->receive, t->count, MPI_INT, WORLD);
    check(t->receive, t->count * bench_ranks, t->turn, 1);
}

static void alltoall(struct trial *t)
{
    for (int rank = 0; rank < bench_ranks; rank++)
        fill(t->send + rank * t->count, t->count, t->turn + rank + bench_rank * t->count);
    MPI_Alltoall(t->send, t->count, MPI_INT, t->receive, t->count, MPI_INT, WORLD);
    check(t->receive, t->count * bench_ranks, t->turn + bench_rank, 1);
}

/* The blocks of a pair are equally long, and those of different pairs are not. */
static void alltoallv(struct trial *t)
{
    int lengths[bench_ranks], starts[bench_ranks];
    for (int rank = 0; rank < bench_ranks; rank++) {
        lengths[rank] = t->count * (3 - (rank + bench_rank + 2) % 3) / 3;
        starts[rank] = rank * t->count;
        fill(t->send + starts[rank], lengths[rank], t->turn + bench_rank);
    }
    MPI_Alltoallv(t->send, lengths, starts, MPI_INT, t->receive, lengths, starts, MPI_INT, WORLD);
    for (int rank = 0; rank < bench_ranks; rank++)
        check(t->receive + starts[rank], lengths[rank], t->turn + rank, 1);
}

enum { PER_RANK = 0 };

static const struct pattern {
    const char *name;
    void (*step)(struct trial *);
    /* How many blocks its longer buffer has. */
    int blocks;
} patterns[] = {
    {"relay", standard, 1},
    {"synchronous relay", synchronous, 1},
    {"buffered relay", buffered, 1},
    {"tested relay", tested, 1},
    {"wildcard relay", wildcards, 1},
    {"probed relay", probed, 1},
    {"matched relay", matched, 1},
    {"shift", shift, 1},
    {"halo", halo, 2},
    {"pieces", pieces, 1},
    {"bcast", bcast, 1},
    {"allreduce in place", allreduce_in_place, 1},
    {"user's allreduce", allreduce_by_user, 1},
    {"reduce", reduce, 1},
    {"gather", gather, PER_RANK},
    {"allgather in place", allgather_in_place, PER_RANK},
    {"alltoall", alltoall, PER_RANK},
    {"uneven alltoallv", alltoallv, PER_RANK},
};

static void repeat(void *state, long iterations)
{
    struct trial *t = state;
    for (long i = 0; i < iterations; i++) {
        t->turn = (t->turn + 1) % 1000003;
        size_t offset = MISALIGNMENT + t->turn % t->buffers * t->buffer_bytes;
        t->send = (int *)(t->pools[0] + offset);
        t->receive = (int *)(t->pools[1] + offset);
        t->pattern->step(t);
    }
}

static void pattern_row(struct trial *t)
{
    size_t blocks = t->pattern->blocks == PER_RANK ? bench_ranks : t->pattern->blocks;
    t->buffer_bytes = (blocks * t->count + PIECES) * sizeof(int);
    if (t->buffer_bytes > POOL_BYTES ||
        !bench_row(t->pattern->name, "%s", bench_size_name(t->count * sizeof(int))))
        return;
    size_t fitting = POOL_BYTES / t->buffer_bytes;
    t->buffers = fitting < MOST_BUFFERS ? fitting : MOST_BUFFERS;
    bench_report(bench_time(repeat, t));
}

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    struct trial trial = {.next = (bench_rank + 1) % bench_ranks,
                          .previous = (bench_rank + bench_ranks - 1) % bench_ranks};
    for (int pool = 0; pool < 2; pool++)
        trial.pools[pool] = bench_allocate(POOL_BYTES + MISALIGNMENT);
    MPI_Op_create(add, true, &trial.user_sum);
    int attached_bytes = POOL_BYTES;
    void *attached = bench_allocate(attached_bytes);
    MPI_Buffer_attach(attached, attached_bytes);

    for (trial.pattern = patterns; trial.pattern < patterns + LENGTH(patterns); trial.pattern++)
        for (size_t size = 0; size < LENGTH(counts); size++) {
            trial.count = counts[size];
            pattern_row(&trial);
        }

    MPI_Buffer_detach(&attached, &attached_bytes);
    free(attached);
    MPI_Op_free(&trial.user_sum);
    for (int pool = 0; pool < 2; pool++)
        free(trial.pools[pool]);
    bench_finalize();
}
