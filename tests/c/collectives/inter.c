/* Collectives between two groups of different sizes. */
#include "forms.h"

enum { LONGEST = 20011 };

static int send[MOST_RANKS * LONGEST], receive[MOST_RANKS * LONGEST];
static MPI_Comm inter;
static int side, rank, size, remote_size;

static void rooted(int count, int root_side)
{
    int root = side != root_side ? remote_size - 1 : rank == size - 1 ? MPI_ROOT : MPI_PROC_NULL;

    fill(receive, count, root == MPI_ROOT ? 1 : 2, 0);
    CALL(Bcast, Ibcast, , receive, count, MPI_INT, root, inter);
    CHECK(holds(receive, count, root == MPI_PROC_NULL ? 2 : 1, 0));

    fill(send, count, rank, 0);
    CALL(Gather, Igather, , send, count, MPI_INT, receive, count, MPI_INT, root, inter);
    for (int from = 0; root == MPI_ROOT && from < remote_size; from++)
        CHECK(holds(receive + from * count, count, from, 0));

    CALL(Reduce, Ireduce, , send, receive, count, MPI_INT, MPI_SUM, root, inter);
    CHECK(root != MPI_ROOT || holds_sum(receive, count, remote_size, 0));

    for (int to = 0; to < remote_size; to++)
        fill(send + to * count, count, 5, to);
    CALL(Scatter, Iscatter, , send, count, MPI_INT, receive, count, MPI_INT, root, inter);
    CHECK(side == root_side || holds(receive, count, 5, rank));
}

static void unrooted(int count)
{
    CALL(Barrier, Ibarrier, , inter);

    fill(send, count, rank, side);
    CALL(Allgather, Iallgather, , send, count, MPI_INT, receive, count, MPI_INT, inter);
    for (int from = 0; from < remote_size; from++)
        CHECK(holds(receive + from * count, count, from, !side));

    CALL(Allreduce, Iallreduce, , send, receive, count, MPI_INT, MPI_SUM, inter);
    CHECK(holds_sum(receive, count, remote_size, !side));

    for (int to = 0; to < remote_size; to++)
        fill(send + to * count, count, rank, to);
    CALL(Alltoall, Ialltoall, , send, count, MPI_INT, receive, count, MPI_INT, inter);
    for (int from = 0; from < remote_size; from++)
        CHECK(holds(receive + from * count, count, from, rank));

    /* Both groups reduce equally many elements, and share out the other's result. */
    int share = (count + size * remote_size - 1) / (size * remote_size) * remote_size;
    int remote_share = share / remote_size * size;
    for (int to = 0; to < remote_size; to++)
        fill(send + to * remote_share, remote_share, rank, to);
    CALL(Reduce_scatter_block, Ireduce_scatter_block, , send, receive, share, MPI_INT, MPI_SUM,
         inter);
    CHECK(holds_sum(receive, share, remote_size, rank));
}

static void every_collective(void)
{
    for (int count = 1; count <= LONGEST; count += LONGEST - 1) {
        rooted(count, 0);
        rooted(count, 1);
        unrooted(count);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    MPI_Comm local;
    side = world_rank % 2;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &local);
    MPI_Intercomm_create(local, 0, MPI_COMM_WORLD, !side, 0, &inter);
    MPI_Comm_rank(inter, &rank);
    MPI_Comm_size(inter, &size);
    MPI_Comm_remote_size(inter, &remote_size);
    RUN_IN_ALL_FORMS(every_collective);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&local);
    return test_finish();
}
