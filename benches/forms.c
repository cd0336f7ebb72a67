/* The less usual forms of each operation, which no other group times. Two ranks.
 *
 * Rank r sends r + 1 throughout. A row clears the last element that it expects, and checks that. */
#include "answer_rows.h"

#include <stdlib.h>

enum { SHORT = 5, LONG = 7001, TAG = 3 };

static int peer;
static double *out, *in;
static struct { double value; int rank; } located[LONG], largest[LONG];
static MPI_Comm ring, bridge, alone;
static MPI_Datatype alternate, pair;
static MPI_Op pair_sum;
static MPI_Win allocated, dynamic;
static MPI_Aint attached;

#define OUT(count) out, count, MPI_DOUBLE
#define IN(count) in, count, MPI_DOUBLE
#define IGNORE MPI_STATUS_IGNORE
#define ARRIVES(name, expected, last, ...) ROW(name, expected, in[last] = 0; __VA_ARGS__; got = in[last])
/* Defines the row for both lengths, with `n` elements. */
#define BOTH(name, expected, last, ...) \
    ARRIVES(name##_short, expected, last(SHORT), enum { n = SHORT }; __VA_ARGS__) \
    ARRIVES(name##_long, expected, last(LONG), enum { n = LONG }; __VA_ARGS__)
#define LAST(n) (n - 1)
#define LAST_OF_TWO(n) (2 * n - 1)

BOTH(to_self, bench_rank + 1, LAST, MPI_Sendrecv(OUT(n), bench_rank, TAG, IN(n), bench_rank, TAG, WORLD, IGNORE))
BOTH(replace, peer + 1, LAST, in[n - 1] = bench_rank + 1;
     MPI_Sendrecv_replace(IN(n), peer, TAG, peer, TAG, WORLD, IGNORE))
BOTH(across, peer + 1, LAST, MPI_Sendrecv(OUT(n), 0, TAG, IN(n), 0, TAG, bridge, IGNORE))

/* How sparse exchanges find their partners: synchronous sends, probes and a nonblocking barrier. */
static void consensus(int count, int tag)
{
    MPI_Request awaited;
    MPI_Issend(OUT(count), peer, tag, WORLD, &awaited);
    for (int completed = 0, flag; completed < 2;) {
        MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &flag, IGNORE);
        if (flag)
            MPI_Recv(IN(count), MPI_ANY_SOURCE, tag, WORLD, IGNORE);
        MPI_Test(&awaited, &flag, IGNORE);
        if (flag && ++completed == 1)
            MPI_Ibarrier(WORLD, &awaited);
    }
}
BOTH(sparse, peer + 1, LAST, static int round; consensus(n, TAG + round++ % 2))

BOTH(product, 2, LAST, MPI_Allreduce(out, in, n, MPI_DOUBLE, MPI_PROD, WORLD))
BOTH(complex_sum, 3, LAST_OF_TWO, MPI_Allreduce(out, in, n, MPI_C_DOUBLE_COMPLEX, MPI_SUM, WORLD))
BOTH(struct_sum, 3, LAST_OF_TWO, MPI_Allreduce(out, in, n, pair, pair_sum, WORLD))
BOTH(maxloc, 1, LAST, largest[n - 1].rank = 0;
     MPI_Allreduce(located, largest, n, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD); in[n - 1] = largest[n - 1].rank)
BOTH(reduce_alone, bench_rank + 1, LAST, MPI_Allreduce(out, in, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF))
BOTH(reduce_across, peer + 1, LAST, MPI_Allreduce(out, in, n, MPI_DOUBLE, MPI_SUM, bridge))
BOTH(gather_across, peer + 1, LAST, MPI_Allgather(OUT(n), IN(n), bridge))
BOTH(gather_alone, bench_rank + 1, LAST, MPI_Allgather(OUT(n), IN(n), alone))
BOTH(gather_strided, 2, LAST_OF_TWO, MPI_Allgather(out, n, alternate, IN(n), WORLD))
BOTH(swap_in_place, 2, LAST_OF_TWO, in[n - 1] = in[2 * n - 1] = bench_rank + 1;
     MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, IN(n), WORLD))
BOTH(neighbors, peer + 1, LAST_OF_TWO, int counts[] = {n, n}, starts[] = {0, n};
     MPI_Neighbor_alltoallv(out, counts, starts, MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, ring))
BOTH(neighbors_started, peer + 1, LAST_OF_TWO, MPI_Request request;
     MPI_Ineighbor_alltoall(OUT(n), IN(n), ring, &request); MPI_Wait(&request, IGNORE))
BOTH(overlapping, 3, LAST_OF_TWO, MPI_Request requests[2];
     MPI_Iallreduce(out, in, n, MPI_DOUBLE, MPI_SUM, WORLD, &requests[0]);
     MPI_Iallreduce(out, in + n, n, MPI_DOUBLE, MPI_SUM, WORLD, &requests[1]);
     MPI_Waitall(2, requests, MPI_STATUSES_IGNORE))

BOTH(rget, peer + 1, LAST, MPI_Request request;
     MPI_Rget(IN(n), peer, 0, n, MPI_DOUBLE, allocated, &request); MPI_Wait(&request, IGNORE))
BOTH(get_accumulate, peer + 1, LAST,
     MPI_Get_accumulate(NULL, 0, MPI_DOUBLE, IN(n), peer, 0, n, MPI_DOUBLE, MPI_NO_OP, allocated);
     MPI_Win_flush_local_all(allocated))
BOTH(get_dynamic, peer + 1, LAST, MPI_Get(IN(n), peer, attached, n, MPI_DOUBLE, dynamic);
     MPI_Win_flush(peer, dynamic))

ROW(subarray, 8 * 30 * 2 * 17, MPI_Datatype type;
    MPI_Type_create_subarray(3, (int[]){64, 64, 64}, (int[]){30, 2, 17}, (int[]){1, 2, 3}, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type); MPI_Type_size(type, &got); MPI_Type_free(&type))
ROW(structure, 21, MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 2, 1}, (MPI_Aint[]){0, 8, 24}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_CHAR}, &type);
    MPI_Type_commit(&type); MPI_Type_size(type, &got); MPI_Type_free(&type))
ROW(graph, 2, MPI_Comm comm;
    MPI_Dist_graph_create(WORLD, 1, &bench_rank, (int[]){1}, &peer, (int[]){1}, MPI_INFO_NULL, false, &comm);
    MPI_Comm_size(comm, &got); MPI_Comm_free(&comm))
ROW(idup, 2, MPI_Comm comm; MPI_Request request; MPI_Comm_idup(WORLD, &comm, &request);
    MPI_Wait(&request, IGNORE); MPI_Comm_size(comm, &got); MPI_Comm_free(&comm))
ROW(of_group, 2, MPI_Comm comm; MPI_Group group; MPI_Comm_group(WORLD, &group);
    MPI_Comm_create_group(WORLD, group, TAG, &comm); MPI_Comm_size(comm, &got); MPI_Comm_free(&comm);
    MPI_Group_free(&group))
ROW(merged, 2, MPI_Comm inter, comm; MPI_Intercomm_create(alone, 0, WORLD, peer, TAG + 2, &inter);
    MPI_Intercomm_merge(inter, bench_rank, &comm); MPI_Comm_size(comm, &got); MPI_Comm_free(&comm);
    MPI_Comm_free(&inter))
ROW(dims, 48, int sides[3] = {0}; MPI_Dims_create(48 * 40 * 36, 3, sides); got = sides[0])
ROW(file, 2, MPI_File handle; double value = 0;
    MPI_File_open(WORLD, "forms.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &handle);
    MPI_File_set_view(handle, 0, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
    MPI_File_write_ordered(handle, &(double){2}, 1, MPI_DOUBLE, IGNORE);
    MPI_File_read_at(handle, bench_rank, &value, 1, MPI_DOUBLE, IGNORE); MPI_File_close(&handle); got = value)

#define SIZES(kind, name, run) {kind, name ", short", run##_short}, {kind, name ", long", run##_long}

static const struct answer_row rows[] = {
    SIZES("message", "to itself", to_self),
    SIZES("message", "replacing", replace),
    SIZES("message", "between groups", across),
    SIZES("message", "sparse exchange", sparse),
    SIZES("collective", "product", product),
    SIZES("collective", "complex sum", complex_sum),
    SIZES("collective", "sum of structs", struct_sum),
    SIZES("collective", "maxloc", maxloc),
    SIZES("collective", "allreduce alone", reduce_alone),
    SIZES("collective", "allreduce between groups", reduce_across),
    SIZES("collective", "allgather between groups", gather_across),
    SIZES("collective", "allgather alone", gather_alone),
    SIZES("collective", "strided allgather", gather_strided),
    SIZES("collective", "alltoall in place", swap_in_place),
    SIZES("collective", "neighbor_alltoallv", neighbors),
    SIZES("collective", "ineighbor_alltoall", neighbors_started),
    SIZES("collective", "two iallreduces", overlapping),
    SIZES("one-sided", "rget", rget),
    SIZES("one-sided", "atomic read", get_accumulate),
    SIZES("one-sided", "dynamic get", get_dynamic),
    {"make", "a subarray", subarray},
    {"make", "a struct", structure},
    {"make", "a distributed graph", graph},
    {"make", "a duplicate, nonblocking", idup},
    {"make", "a group's communicator", of_group},
    {"make", "a merged communicator", merged},
    {"make", "dimensions", dims},
    {"make", "a small file", file},
};

static void add_pairs(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0, end = 2 * *count; i < end; i++)
        ((double *)to)[i] += ((double *)from)[i];
}

static void open_windows(void)
{
    double *own;
    MPI_Aint address;
    MPI_Win_allocate(LONG * sizeof(double), 1, MPI_INFO_NULL, WORLD, &own, &allocated);
    for (int i = 0; i < LONG; i++)
        own[i] = bench_rank + 1;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &dynamic);
    MPI_Win_attach(dynamic, out, LONG * sizeof(double));
    MPI_Get_address(out, &address);
    MPI_Sendrecv(&address, 1, MPI_AINT, peer, TAG, &attached, 1, MPI_AINT, peer, TAG, WORLD, IGNORE);
    MPI_Win_lock_all(0, allocated);
    MPI_Win_lock_all(0, dynamic);
}

static void close_windows(void)
{
    MPI_Win_unlock_all(allocated);
    MPI_Win_unlock_all(dynamic);
    MPI_Barrier(WORLD);
    MPI_Win_detach(dynamic, out);
    MPI_Win_free(&allocated);
    MPI_Win_free(&dynamic);
}

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    peer = 1 - bench_rank;
    out = bench_allocate(2 * LONG * sizeof(double));
    in = bench_allocate(2 * LONG * sizeof(double));
    for (int i = 0; i < 2 * LONG; i++) {
        out[i] = located[i / 2].value = bench_rank + 1;
        located[i / 2].rank = bench_rank;
    }
    MPI_Cart_create(WORLD, 1, &bench_ranks, (int[]){true}, false, &ring);
    MPI_Comm_split(WORLD, bench_rank, 0, &alone);
    MPI_Intercomm_create(alone, 0, WORLD, peer, TAG, &bridge);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &alternate);
    MPI_Type_commit(&alternate);
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, false, &pair_sum);
    open_windows();

    answer_rows(rows, LENGTH(rows));

    close_windows();
    MPI_Op_free(&pair_sum);
    MPI_Type_free(&pair);
    MPI_Type_free(&alternate);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&alone);
    MPI_Comm_free(&ring);
    free(out);
    free(in);
    bench_finalize();
}
