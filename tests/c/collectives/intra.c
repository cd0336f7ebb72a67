/* Every collective on an intracommunicator, with short and long blocks, apart and in place. */
#include "forms.h"

#define WORLD MPI_COMM_WORLD

enum { LONGEST = AMOUNT(30011, 3011) };

static int send[MOST_RANKS * LONGEST * 2], receive[MOST_RANKS * LONGEST * 2];
static int count, root;
static bool in_place;
/* For the v forms: blocks of different sizes, some empty, in reverse order. */
static int counts[MOST_RANKS], displacements[MOST_RANKS];

static void vary(int shift)
{
    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = (int[]){count, 1, 0}[(rank + shift) % 3];
        displacements[rank] = (world_size - 1 - rank) * count;
    }
}

static void clear(void)
{
    memset(receive, UNTOUCHED, 2 * world_size * count * sizeof(int));
}

/* Odd ranks keep their elements two apart, so types differ between the ranks. */
static void bcast(void)
{
    int stride = 1 + world_rank % 2;
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    clear();
    for (int index = 0; world_rank == root && index < count; index++)
        receive[index * stride] = index;
    CALL(Bcast, Ibcast, _c, receive, 1, type, root, WORLD);
    for (int cell = 0; cell < count * stride; cell++)
        CHECK_EQ(receive[cell], cell % stride ? UNTOUCHED : cell / stride);
    MPI_Type_free(&type);
    CALL(Barrier, Ibarrier, , WORLD);
}

/* Fills this rank's block of a gather, and gives the send buffer. */
static const void *contribute(bool receives, int length, int displacement)
{
    clear();
    fill(in_place && receives ? receive + displacement : send, length, world_rank, 0);
    return in_place && receives ? MPI_IN_PLACE : send;
}

static void gathers(void)
{
    bool is_root = world_rank == root;
    const void *mine = contribute(is_root, count, world_rank * count);
    CALL(Gather, Igather, , mine, count, MPI_INT, is_root ? receive : NULL, is_root ? count : -1,
         is_root ? MPI_INT : MPI_DATATYPE_NULL, root, WORLD);
    for (int rank = 0; is_root && rank < world_size; rank++)
        CHECK(holds(receive + rank * count, count, rank, 0));

    mine = contribute(true, count, world_rank * count);
    CALL(Allgather, Iallgather, , mine, count, MPI_INT, receive, count, MPI_INT, WORLD);
    for (int rank = 0; rank < world_size; rank++)
        CHECK(holds(receive + rank * count, count, rank, 0));

    vary(0);
    mine = contribute(is_root, counts[world_rank], displacements[world_rank]);
    CALL(Gatherv, Igatherv, , mine, counts[world_rank], MPI_INT, receive, is_root ? counts : NULL,
         is_root ? displacements : NULL, MPI_INT, root, WORLD);
    for (int rank = 0; is_root && rank < world_size; rank++)
        CHECK(holds(receive + displacements[rank], counts[rank], rank, 0));

    mine = contribute(true, counts[world_rank], displacements[world_rank]);
    CALL(Allgatherv, Iallgatherv, , mine, counts[world_rank], MPI_INT, receive, counts,
         displacements, MPI_INT, WORLD);
    for (int rank = 0; rank < world_size; rank++)
        CHECK(holds(receive + displacements[rank], counts[rank], rank, 0));
}

static void scatters(void)
{
    bool stays = in_place && world_rank == root;
    void *mine = stays ? MPI_IN_PLACE : receive;
    clear();
    for (int rank = 0; rank < world_size; rank++)
        fill(send + rank * count, count, world_rank, rank);
    CALL(Scatter, Iscatter, , send, count, MPI_INT, mine, count, MPI_INT, root, WORLD);
    CHECK(stays || holds(receive, count, root, world_rank));

    vary(0);
    clear();
    MPI_Count large_counts[MOST_RANKS];
    MPI_Aint large_displacements[MOST_RANKS];
    for (int rank = 0; rank < world_size; rank++) {
        fill(send + displacements[rank], counts[rank], world_rank, rank);
        large_counts[rank] = counts[rank];
        large_displacements[rank] = displacements[rank];
    }
    CALL(Scatterv, Iscatterv, _c, send, large_counts, large_displacements, MPI_INT, mine,
         counts[world_rank], MPI_INT, root, WORLD);
    CHECK(stays || holds(receive, counts[world_rank], root, world_rank));
    CHECK_EQ(receive[counts[world_rank]], UNTOUCHED);
}

static void alltoalls(void)
{
    const void *source = in_place ? MPI_IN_PLACE : send;
    int *outgoing = in_place ? receive : send;
    clear();
    for (int rank = 0; rank < world_size; rank++)
        fill(outgoing + rank * count, count, world_rank, rank);
    CALL(Alltoall, Ialltoall, , source, count, MPI_INT, receive, count, MPI_INT, WORLD);
    for (int rank = 0; rank < world_size; rank++)
        CHECK(holds(receive + rank * count, count, rank, world_rank));

    vary(world_rank);
    for (int typed = 0; typed < 2; typed++) {
        int bytes[MOST_RANKS];
        MPI_Datatype types[MOST_RANKS];
        clear();
        for (int rank = 0; rank < world_size; rank++) {
            fill(outgoing + displacements[rank], counts[rank], world_rank, rank);
            bytes[rank] = displacements[rank] * sizeof(int);
            types[rank] = counts[rank] ? MPI_INT : MPI_DATATYPE_NULL;
        }
        if (typed)
            CALL(Alltoallw, Ialltoallw, , source, counts, bytes, types, receive, counts, bytes,
                 types, WORLD);
        else
            CALL(Alltoallv, Ialltoallv, , source, counts, displacements, MPI_INT, receive, counts,
                 displacements, MPI_INT, WORLD);
        for (int rank = 0; rank < world_size; rank++)
            CHECK(holds(receive + displacements[rank], counts[rank], rank, world_rank));
    }
}

static void sums(void)
{
    const void *mine = contribute(world_rank == root, count, 0);
    CALL(Reduce, Ireduce, , mine, world_rank == root ? receive : NULL, count, MPI_INT, MPI_SUM,
         root, WORLD);
    CHECK(world_rank != root || holds_sum(receive, count, world_size, 0));

    mine = contribute(true, count, 0);
    CALL(Allreduce, Iallreduce, _c, mine, receive, count, MPI_INT, MPI_SUM, WORLD);
    CHECK(holds_sum(receive, count, world_size, 0));

    mine = contribute(true, count, 0);
    CALL(Scan, Iscan, , mine, receive, count, MPI_INT, MPI_SUM, WORLD);
    CHECK(holds_sum(receive, count, world_rank + 1, 0));

    mine = contribute(true, count, 0);
    CALL(Exscan, Iexscan, , mine, receive, count, MPI_INT, MPI_SUM, WORLD);
    CHECK(world_rank == 0 || holds_sum(receive, count, world_rank, 0));

    clear();
    int *input = in_place ? receive : send;
    for (int rank = 0; rank < world_size; rank++)
        fill(input + rank * count, count, world_rank, rank);
    CALL(Reduce_scatter_block, Ireduce_scatter_block, , mine, receive, count, MPI_INT, MPI_SUM,
         WORLD);
    CHECK(holds_sum(receive, count, world_size, world_rank));
    /* In place, all of the input that the result does not cover is as it was. */
    for (int rank = 1; rank < world_size && in_place; rank++) {
        fill(send, count, world_rank, rank);
        CHECK(!memcmp(receive + rank * count, send, count * sizeof(int)));
    }

    clear();
    vary(1);
    for (int rank = 0; rank < world_size; input += counts[rank++])
        fill(input, counts[rank], world_rank, rank);
    CALL(Reduce_scatter, Ireduce_scatter, , mine, receive, counts, MPI_INT, MPI_SUM, WORLD);
    CHECK(holds_sum(receive, counts[world_rank], world_size, world_rank));
}

static void every_collective(void)
{
    for (int variant = 0; variant < 6; variant++) {
        count = (int[]){1, 300, LONGEST}[variant / 2];
        in_place = variant % 2;
        root = (variant + form) % world_size;
        bcast();
        gathers();
        scatters();
        alltoalls();
        sums();
    }
}

/* A range of ranks. Joining two is associative, and fails unless they come in order. */
struct range {
    int first, gap, last;
};

static void join(void *input, void *inout, int *length, MPI_Datatype *type)
{
    (void)type;
    struct range *left = input, *right = inout;
    for (int i = 0; i < *length; i++)
        right[i].first = left[i].last + 1 == right[i].first ? left[i].first : UNTOUCHED;
}

static void operation_that_does_not_commute(void)
{
    MPI_Op op;
    MPI_Datatype type;
    MPI_Op_create(join, false, &op);
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    static struct range mine[LONGEST], all[LONGEST];
    for (int length = 1; length <= LONGEST; length += LONGEST - 1) {
        for (int i = 0; i < length; i++) {
            mine[i] = (struct range){world_rank + i, 0, world_rank + i};
            all[i] = (struct range){0, UNTOUCHED, 0};
        }
        CALL(Allreduce, Iallreduce, , mine, all, length, type, op, WORLD);
        for (int i = 0; i < length; i++)
            CHECK(all[i].first == i && all[i].gap == UNTOUCHED && all[i].last == i + world_size - 1);
    }
    MPI_Type_free(&type);
    MPI_Op_free(&op);
}

static void location_of_the_maximum(void)
{
    struct {
        double value;
        int rank;
    } pairs[MOST_RANKS];
    for (int i = 0; i < world_size; i++) {
        pairs[i].value = i == world_rank ? 1.5 : -1.0;
        pairs[i].rank = world_rank;
    }
    CALL(Allreduce, Iallreduce, , MPI_IN_PLACE, pairs, world_size, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    for (int i = 0; i < world_size; i++)
        CHECK(pairs[i].value == 1.5 && pairs[i].rank == i);
}

/* On a ring, block 0 is for the rank below and block 1 for the rank above. */
static void neighbors(void)
{
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &world_size, (int[]){true}, false, &ring);
    int below, above;
    MPI_Cart_shift(ring, 0, 1, &below, &above);
    count = 5;
    int twice[] = {count, count}, offsets[] = {0, count};
    MPI_Aint bytes[] = {0, count * sizeof(int)};
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    fill(send, count, world_rank, 0);
    fill(send + count, count, world_rank, 1);

    for (int variant = 0; variant < 5; variant++) {
        clear();
        if (variant == 0)
            CALL(Neighbor_allgather, Ineighbor_allgather, , send, count, MPI_INT, receive, count,
                 MPI_INT, ring);
        else if (variant == 1)
            CALL(Neighbor_allgatherv, Ineighbor_allgatherv, , send, count, MPI_INT, receive, twice,
                 offsets, MPI_INT, ring);
        else if (variant == 2)
            CALL(Neighbor_alltoall, Ineighbor_alltoall, , send, count, MPI_INT, receive, count,
                 MPI_INT, ring);
        else if (variant == 3)
            CALL(Neighbor_alltoallv, Ineighbor_alltoallv, , send, twice, offsets, MPI_INT, receive,
                 twice, offsets, MPI_INT, ring);
        else
            CALL(Neighbor_alltoallw, Ineighbor_alltoallw, , send, twice, bytes, types, receive,
                 twice, bytes, types, ring);
        CHECK(holds(receive, count, below, variant >= 2));
        CHECK(holds(receive + count, count, above, 0));
    }
    MPI_Comm_free(&ring);
}

/* A predefined type takes a short cut and a derived one does not, yet the ranks stay in step. */
static void empty_calls(void)
{
    MPI_Datatype nothing;
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    for (int round = 0; round < 3; round++) {
        int sum = 1;
        CALL(Bcast, Ibcast, , NULL, 0, world_rank == 0 ? nothing : MPI_INT, 0, MPI_COMM_WORLD);
        CALL(Allreduce, Iallreduce, , MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQ(sum, world_size);
    }
    MPI_Type_free(&nothing);
}

static MPI_Datatype freed_pair;

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int size;
    CHECK(*type == freed_pair);
    MPI_Type_size(*type, &size);
    for (int index = 0; index < *count * size / (int)sizeof(int); index++)
        ((int *)inout)[index] += ((int *)in)[index];
}

static void an_operation_gets_a_type_that_was_freed_meanwhile(void)
{
    int sums[2] = {1, 2};
    MPI_Datatype pair;
    MPI_Op add;
    MPI_Request request;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, true, &add);
    MPI_Allreduce_init(MPI_IN_PLACE, sums, 1, pair, add, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    freed_pair = pair;
    MPI_Type_free(&pair);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sums[0] == world_size && sums[1] == 2 * world_size);
    MPI_Request_free(&request);
    MPI_Op_free(&add);
    test_return_errors();
    CHECK_ERROR(MPI_Type_size(freed_pair, sums), MPI_ERR_TYPE);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK(world_size <= MOST_RANKS);
    RUN_IN_ALL_FORMS(every_collective);
    RUN_IN_ALL_FORMS(operation_that_does_not_commute);
    RUN_IN_ALL_FORMS(location_of_the_maximum);
    RUN_IN_ALL_FORMS(neighbors);
    RUN_IN_ALL_FORMS(empty_calls);
    RUN(an_operation_gets_a_type_that_was_freed_meanwhile);
    return test_finish();
}
