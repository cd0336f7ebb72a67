/* The rows that time collectives, shared by the `collective` and `crowded` groups.
 *
 * Calls follow each other without a pause, and the root moves on by one rank with each call, so
 * that a row times whole operations and not how far a root can run ahead. */
#ifndef BENCH_COLLECTIVE_ROWS_H
#define BENCH_COLLECTIVE_ROWS_H

#include "harness.h"

#include <stdlib.h>
#include <string.h>

struct call {
    double *send, *receive;
    /* Doubles in each of them. They serve all rows, because fresh pages are slow to come by. */
    size_t capacity;
    /* Doubles in a block. */
    int count;
    int root;
    /* For the v and w forms: blocks of `count` doubles, back to back. */
    int *counts, *displacements, *byte_displacements;
    MPI_Datatype *types;
    MPI_Comm ring;
    MPI_Request request;
};

/* What `rank` has at `index` of its send buffer. Sums of these are exact. */
static double input(int rank, size_t index)
{
    return rank * 1000003.0 + index % 999983;
}

static double sum_below(int ranks, size_t index)
{
    double sum = 0;
    for (int rank = 0; rank < ranks; rank++)
        sum += input(rank, index);
    return sum;
}

/* Each of these gives what belongs at `index` of a receive buffer, or NOTHING. */
#define NOTHING (-1.0)

static double broadcast(const struct call *c, size_t index)
{
    return bench_rank == c->root ? NOTHING : input(c->root, index);
}

static double all_gathered(const struct call *c, size_t index)
{
    return input(index / c->count, index % c->count);
}

static double gathered(const struct call *c, size_t index)
{
    return bench_rank == c->root ? all_gathered(c, index) : NOTHING;
}

static double scattered(const struct call *c, size_t index)
{
    return input(c->root, (size_t)bench_rank * c->count + index);
}

static double transposed(const struct call *c, size_t index)
{
    return input(index / c->count, (size_t)bench_rank * c->count + index % c->count);
}

static double all_reduced(const struct call *c, size_t index)
{
    (void)c;
    return sum_below(bench_ranks, index);
}

static double reduced(const struct call *c, size_t index)
{
    return bench_rank == c->root ? all_reduced(c, index) : NOTHING;
}

static double reduced_block(const struct call *c, size_t index)
{
    return all_reduced(c, (size_t)bench_rank * c->count + index);
}

static double scanned(const struct call *c, size_t index)
{
    (void)c;
    return sum_below(bench_rank + 1, index);
}

static double scanned_before(const struct call *c, size_t index)
{
    (void)c;
    return bench_rank == 0 ? NOTHING : sum_below(bench_rank, index);
}

/* Block 0 comes from the rank below, and block 1 from the rank above. */
static double from_neighbors(const struct call *c, size_t index)
{
    int step = index < (size_t)c->count ? bench_ranks - 1 : 1;
    return input((bench_rank + step) % bench_ranks, index % c->count);
}

#define WORLD MPI_COMM_WORLD
#define SEND c->send, c->count, MPI_DOUBLE
#define RECEIVE c->receive, c->count, MPI_DOUBLE
#define SEND_V c->send, c->counts, c->displacements, MPI_DOUBLE
#define RECEIVE_V c->receive, c->counts, c->displacements, MPI_DOUBLE
#define SUM c->send, c->receive, c->count, MPI_DOUBLE, MPI_SUM
#define SHARED bench_rank == c->root ? c->send : c->receive, c->count, MPI_DOUBLE

/* Defines a function that makes one call, and waits for it if it is nonblocking. */
#define CALL(name, statement) \
    static void name(struct call *c) \
    { \
        (void)c; \
        statement; \
    }
#define WAITED(name, start) CALL(name, start; MPI_Wait(&c->request, MPI_STATUS_IGNORE))

CALL(barrier, MPI_Barrier(WORLD))
CALL(bcast, MPI_Bcast(SHARED, c->root, WORLD))
CALL(gather, MPI_Gather(SEND, RECEIVE, c->root, WORLD))
CALL(gatherv, MPI_Gatherv(SEND, RECEIVE_V, c->root, WORLD))
CALL(scatter, MPI_Scatter(SEND, RECEIVE, c->root, WORLD))
CALL(scatterv, MPI_Scatterv(SEND_V, RECEIVE, c->root, WORLD))
CALL(allgather, MPI_Allgather(SEND, RECEIVE, WORLD))
CALL(allgatherv, MPI_Allgatherv(SEND, RECEIVE_V, WORLD))
CALL(alltoall, MPI_Alltoall(SEND, RECEIVE, WORLD))
CALL(alltoallv, MPI_Alltoallv(SEND_V, RECEIVE_V, WORLD))
CALL(alltoallw, MPI_Alltoallw(c->send, c->counts, c->byte_displacements, c->types, c->receive,
                              c->counts, c->byte_displacements, c->types, WORLD))
CALL(reduce, MPI_Reduce(SUM, c->root, WORLD))
CALL(allreduce, MPI_Allreduce(SUM, WORLD))
CALL(reduce_scatter_block, MPI_Reduce_scatter_block(SUM, WORLD))
CALL(reduce_scatter, MPI_Reduce_scatter(c->send, c->receive, c->counts, MPI_DOUBLE, MPI_SUM, WORLD))
CALL(scan, MPI_Scan(SUM, WORLD))
CALL(exscan, MPI_Exscan(SUM, WORLD))
CALL(neighbor_allgather, MPI_Neighbor_allgather(SEND, RECEIVE, c->ring))
WAITED(ibarrier, MPI_Ibarrier(WORLD, &c->request))
WAITED(ibcast, MPI_Ibcast(SHARED, c->root, WORLD, &c->request))
WAITED(iallgather, MPI_Iallgather(SEND, RECEIVE, WORLD, &c->request))
WAITED(ialltoall, MPI_Ialltoall(SEND, RECEIVE, WORLD, &c->request))
WAITED(iallreduce, MPI_Iallreduce(SUM, WORLD, &c->request))
WAITED(persistent, MPI_Start(&c->request))

/* How many blocks a buffer has. */
enum blocks { NONE, ONE, TWO, PER_RANK };

static const struct collective {
    const char *name;
    void (*call)(struct call *);
    double (*expected)(const struct call *, size_t index);
    enum blocks sent, received;
} collectives[] = {
    {"barrier", barrier, NULL, NONE, NONE},
    {"bcast", bcast, broadcast, ONE, ONE},
    {"gather", gather, gathered, ONE, PER_RANK},
    {"gatherv", gatherv, gathered, ONE, PER_RANK},
    {"scatter", scatter, scattered, PER_RANK, ONE},
    {"scatterv", scatterv, scattered, PER_RANK, ONE},
    {"allgather", allgather, all_gathered, ONE, PER_RANK},
    {"allgatherv", allgatherv, all_gathered, ONE, PER_RANK},
    {"alltoall", alltoall, transposed, PER_RANK, PER_RANK},
    {"alltoallv", alltoallv, transposed, PER_RANK, PER_RANK},
    {"alltoallw", alltoallw, transposed, PER_RANK, PER_RANK},
    {"reduce", reduce, reduced, ONE, ONE},
    {"allreduce", allreduce, all_reduced, ONE, ONE},
    {"reduce_scatter_block", reduce_scatter_block, reduced_block, PER_RANK, ONE},
    {"reduce_scatter", reduce_scatter, reduced_block, PER_RANK, ONE},
    {"scan", scan, scanned, ONE, ONE},
    {"exscan", exscan, scanned_before, ONE, ONE},
    {"neighbor_allgather", neighbor_allgather, from_neighbors, ONE, TWO},
    {"ibarrier", ibarrier, NULL, NONE, NONE},
    {"ibcast", ibcast, broadcast, ONE, ONE},
    {"iallgather", iallgather, all_gathered, ONE, PER_RANK},
    {"ialltoall", ialltoall, transposed, PER_RANK, PER_RANK},
    {"iallreduce", iallreduce, all_reduced, ONE, ONE},
    {"persistent allreduce", persistent, all_reduced, ONE, ONE},
};

struct row {
    const struct collective *collective;
    struct call *call;
};

static void repeat(void *state, long iterations)
{
    struct row *row = state;
    for (long i = 0; i < iterations; i++) {
        if (++row->call->root == bench_ranks)
            row->call->root = 0;
        row->collective->call(row->call);
    }
}

static size_t doubles_in(enum blocks blocks, int count)
{
    return (size_t)count * (blocks == PER_RANK ? bench_ranks : (int)blocks);
}

static void reserve(struct call *c, size_t doubles)
{
    if (c->send && doubles <= c->capacity)
        return;
    free(c->send);
    free(c->receive);
    c->capacity = doubles;
    c->send = bench_allocate(doubles * sizeof(double));
    c->receive = bench_allocate(doubles * sizeof(double));
    for (size_t index = 0; index < doubles; index++)
        c->send[index] = input(bench_rank, index);
}

static void collective_row(const struct collective *collective, struct call *c, size_t largest)
{
    size_t sent = doubles_in(collective->sent, c->count);
    size_t received = doubles_in(collective->received, c->count);
    size_t longer = sent > received ? sent : received;
    if (longer * sizeof(double) > largest ||
        !bench_row(collective->name, "%s", bench_size_name(c->count * sizeof(double))))
        return;

    reserve(c, longer);
    for (int rank = 0; rank < bench_ranks; rank++) {
        c->counts[rank] = c->count;
        c->displacements[rank] = rank * c->count;
        c->byte_displacements[rank] = rank * c->count * sizeof(double);
        c->types[rank] = MPI_DOUBLE;
    }
    struct row row = {collective, c};
    if (collective->call == persistent)
        MPI_Allreduce_init(SUM, WORLD, MPI_INFO_NULL, &c->request);

    double seconds = bench_time(repeat, &row);

    memset(c->receive, 0, received * sizeof(double));
    repeat(&row, 1);
    for (size_t index = 0; index < received; index++) {
        double expected = collective->expected(c, index);
        bench_check(expected == NOTHING || c->receive[index] == expected, "the result");
    }
    bench_report(seconds);
    if (collective->call == persistent)
        MPI_Request_free(&c->request);
}

/* Times every collective at each of these sizes, which are whole numbers of doubles. A size is that
 * of one rank's block, or of the whole vector in a broadcast, reduce, allreduce or scan. Rows in
 * which a buffer would have more than `largest_buffer` bytes are left out. */
static void collective_rows(const int *sizes, size_t size_count, size_t largest_buffer)
{
    int counts[bench_ranks], displacements[bench_ranks], byte_displacements[bench_ranks];
    MPI_Datatype types[bench_ranks];
    struct call call = {.counts = counts,
                        .displacements = displacements,
                        .byte_displacements = byte_displacements,
                        .types = types};
    MPI_Cart_create(WORLD, 1, &bench_ranks, (int[]){true}, false, &call.ring);

    for (size_t i = 0; i < LENGTH(collectives); i++) {
        bool has_data = collectives[i].sent != NONE;
        for (size_t size = 0; size < (has_data ? size_count : 1); size++) {
            call.count = has_data ? sizes[size] / sizeof(double) : 0;
            collective_row(&collectives[i], &call, largest_buffer);
        }
    }
    MPI_Comm_free(&call.ring);
    free(call.send);
    free(call.receive);
}

enum constructor { DUP, SPLIT, CREATE, CONSTRUCTORS };

static void make_and_free(void *state, long iterations)
{
    enum constructor constructor = *(enum constructor *)state;
    MPI_Group everyone;
    MPI_Comm_group(WORLD, &everyone);
    for (long i = 0; i < iterations; i++) {
        MPI_Comm comm;
        if (constructor == DUP)
            MPI_Comm_dup(WORLD, &comm);
        else if (constructor == SPLIT)
            MPI_Comm_split(WORLD, 0, bench_rank, &comm);
        else
            MPI_Comm_create(WORLD, everyone, &comm);
        int rank;
        MPI_Comm_rank(comm, &rank);
        bench_check(rank == bench_rank, "the rank in the new communicator");
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&everyone);
}

/* Times making a communicator, in each of the usual ways, and freeing it. */
static void communicator_rows(void)
{
    static const char *const names[] = {[DUP] = "dup", [SPLIT] = "split", [CREATE] = "create"};
    for (enum constructor constructor = 0; constructor < CONSTRUCTORS; constructor++)
        if (bench_row("communicator", "%s", names[constructor]))
            bench_report(bench_time(make_and_free, &constructor));
}

#endif
