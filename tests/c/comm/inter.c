/* Intercommunicators (7.6) between the even and the odd ranks. Needs 4 ranks or more. */
#include "comm.h"

static int side;

/* The last rank of each side leads, so that no code can assume a leader of 0. */
static int last_on(int of_side)
{
    return world_size - 1 - (world_size - 1 - of_side) % 2;
}

static MPI_Comm connect_sides(void)
{
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, side, 0, &half);
    bool leads = world_rank == last_on(side);
    MPI_Intercomm_create(half, size_of(half) - 1, leads ? WORLD : MPI_COMM_NULL,
                         leads ? last_on(!side) : -99, 3, &inter);
    MPI_Comm_free(&half);
    return inter;
}

static void check_inter_and_free(MPI_Comm inter)
{
    int is_inter, remote_size;
    MPI_Group remote;
    MPI_Comm_test_inter(inter, &is_inter);
    MPI_Comm_remote_size(inter, &remote_size);
    MPI_Comm_remote_group(inter, &remote);
    CHECK(is_inter);

    int gathered[remote_size];
    MPI_Allgather(&world_rank, 1, MPI_INT, gathered, 1, MPI_INT, inter);
    for (int peer = 0; peer < remote_size; peer++) {
        int received;
        MPI_Sendrecv(&world_rank, 1, MPI_INT, peer, 0, &received, 1, MPI_INT, peer, 0, inter,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(received, world_rank_of(remote, peer));
        CHECK_EQ(received, gathered[peer]);
        CHECK_EQ(received % 2, !side);
    }
    MPI_Group_free(&remote);
    MPI_Comm_free(&inter);
}

static void create_and_duplicate(void)
{
    MPI_Comm inter = connect_sides(), copies[2];
    MPI_Request request;
    CHECK_EQ(rank_in(inter), world_rank / 2);
    CHECK_EQ(size_of(inter), last_on(side) / 2 + 1);
    MPI_Comm_idup(inter, &copies[0], &request);
    MPI_Comm_dup(inter, &copies[1]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(likeness(inter, copies[0]), MPI_CONGRUENT);
    CHECK_EQ(likeness(inter, WORLD), MPI_UNEQUAL);
    check_inter_and_free(inter);
    check_inter_and_free(copies[0]);
    check_inter_and_free(copies[1]);
}

static void create_from_groups(void)
{
    MPI_Comm inter;
    MPI_Intercomm_create_from_groups(world_range(side, last_on(side), 2), 1,
                                     world_range(!side, last_on(!side), 2), 1, "sides",
                                     MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter);
    check_inter_and_free(inter);
}

static void merge_puts_the_high_side_last(void)
{
    MPI_Comm inter = connect_sides(), merged;
    MPI_Intercomm_merge(inter, side == 0, &merged);
    CHECK_EQ(rank_in(merged), world_rank / 2 + (side == 0 ? world_size / 2 : 0));
    check_and_free(merged);
    MPI_Intercomm_merge(inter, 1, &merged);
    CHECK_EQ(size_of(merged), world_size);
    check_and_free(merged);
    MPI_Comm_free(&inter);
}

static void subsets_need_both_sides(void)
{
    MPI_Comm inter = connect_sides(), part;
    /* Rank 0 of the odd side has a colour that the even side lacks. */
    MPI_Comm_split(inter, world_rank == 1 ? 9 : 0, -world_rank, &part);
    CHECK_EQ(part == MPI_COMM_NULL, world_rank == 1);
    if (part != MPI_COMM_NULL) {
        CHECK_EQ(rank_in(part), (last_on(side) - world_rank) / 2);
        check_inter_and_free(part);
    }

    MPI_Comm_create(inter, world_range(last_on(side), last_on(side), 1), &part);
    CHECK_EQ(part != MPI_COMM_NULL, world_rank == last_on(side));
    if (part != MPI_COMM_NULL)
        check_inter_and_free(part);

    MPI_Comm_create(inter, side == 0 ? group_of(inter) : MPI_GROUP_EMPTY, &part);
    CHECK(part == MPI_COMM_NULL);
    MPI_Comm_free(&inter);
}

static void the_wrong_kind_is_refused(void)
{
    test_return_errors();
    MPI_Comm inter = connect_sides(), comm;
    int size;
    CHECK_ERROR(MPI_Comm_remote_size(WORLD, &size), MPI_ERR_COMM, "not an intercommunicator");
    CHECK_ERROR(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Cart_create(inter, 1, (int[]){1}, (int[]){0}, 0, &comm), MPI_ERR_COMM);
    MPI_Comm_free(&inter);
}

static void a_failed_leader_does_not_hang_its_group(void)
{
    test_return_errors();
    MPI_Comm comm;
    CHECK_ERROR(MPI_Intercomm_create(WORLD, 0, WORLD, 99, 0, &comm),
                world_rank == 0 ? MPI_ERR_RANK : MPI_ERR_OTHER, "leader");
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    side = world_rank % 2;
    RUN(create_and_duplicate);
    RUN(create_from_groups);
    RUN(merge_puts_the_high_side_last);
    RUN(subsets_need_both_sides);
    RUN(the_wrong_kind_is_refused);
    RUN(a_failed_leader_does_not_hang_its_group);
    return test_finish();
}
