/* Constructors of intracommunicators (7.4.2). */
#include "comm.h"

/* Sends on each communicator and receives in the opposite order, with wildcards. */
static void check_separate(const MPI_Comm *comms, int count)
{
    int right = (world_rank + 1) % world_size, sent[count], received;
    MPI_Request requests[count];
    for (int i = 0; i < count; i++) {
        sent[i] = i;
        MPI_Isend(&sent[i], 1, MPI_INT, right, 0, comms[i], &requests[i]);
    }
    for (int i = count - 1; i >= 0; i--) {
        MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQ(received, i);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}

static void duplicates_keep_their_messages_apart(void)
{
    MPI_Comm comms[200] = {WORLD};
    uint64_t seed = 1;
    for (int i = 1; i < LENGTH(comms); i++)
        MPI_Comm_dup(comms[next_random(&seed) % i / 3], &comms[i]);
    check_separate(comms, LENGTH(comms));
    CHECK_EQ(likeness(comms[1], comms[1]), MPI_IDENT);
    CHECK_EQ(likeness(comms[1], WORLD), MPI_CONGRUENT);
    for (int i = 1; i < LENGTH(comms); i++)
        check_and_free(comms[i]);
}

static void nonblocking_duplicates_overlap(void)
{
    MPI_Comm parents[2], comms[60];
    MPI_Request requests[LENGTH(comms)];
    MPI_Comm_dup(WORLD, &parents[0]);
    MPI_Comm_dup(WORLD, &parents[1]);
    /* Only the order on each parent must agree, so odd ranks start with the other one. */
    for (int step = 0; step < 40; step++) {
        int i = step ^ world_rank % 2;
        MPI_Comm_idup(parents[i % 2], &comms[i], &requests[i]);
    }
    for (int i = 40; i < LENGTH(comms); i += 2) {
        MPI_Comm_dup(parents[0], &comms[i]);
        requests[i] = MPI_REQUEST_NULL;
        MPI_Comm_idup(parents[0], &comms[i + 1], &requests[i + 1]);
    }
    MPI_Comm_free(&parents[0]);
    MPI_Comm_free(&parents[1]);
    for (int i = LENGTH(comms) - 1; i >= 0; i--)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    check_separate(comms, LENGTH(comms));
    for (int i = 0; i < LENGTH(comms); i++)
        check_and_free(comms[i]);
}

static void split_orders_by_key_then_rank(void)
{
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, -world_rank, &comm);
    CHECK_EQ(rank_in(comm), world_size - 1 - world_rank);
    CHECK_EQ(likeness(comm, WORLD), world_size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    check_and_free(comm);

    MPI_Comm_split(WORLD, world_rank == 0 ? MPI_UNDEFINED : world_rank % 2 * INT32_MAX, 7, &comm);
    if (world_rank == 0) {
        CHECK(comm == MPI_COMM_NULL);
        return;
    }
    CHECK_EQ(rank_in(comm), (world_rank - 1) / 2);
    check_and_free(comm);
}

static MPI_Group same_parity_reversed(void)
{
    int last = world_size - 1 - (world_size - 1 - world_rank) % 2;
    return world_range(last, world_rank % 2, -2);
}

static void create_takes_disjoint_groups(void)
{
    MPI_Comm comm;
    MPI_Comm_create(WORLD, same_parity_reversed(), &comm);
    CHECK_EQ(rank_in(comm), (world_size - 1 - world_rank) / 2);
    check_and_free(comm);
    MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

static void create_group_involves_only_its_members(void)
{
    int token = 0;
    MPI_Request pending;
    MPI_Irecv(&token, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &pending);
    for (int first = 0; first <= world_rank; first++) {
        MPI_Comm comm;
        MPI_Comm_create_group(WORLD, world_range(first, world_size - 1, 1), 5, &comm);
        CHECK_EQ(rank_in(comm), world_rank - first);
        check_and_free(comm);
    }
    /* The wildcard has caught none of the constructor's messages. */
    MPI_Send(&world_size, 1, MPI_INT, world_rank, 5, WORLD);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    CHECK_EQ(token, world_size);
}

static void create_from_group_needs_no_parent(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_create_from_group(same_parity_reversed(), "parity", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                               &comm);
    CHECK_EQ(rank_in(comm), (world_size - 1 - world_rank) / 2);
    MPI_Comm_get_errhandler(comm, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    check_and_free(comm);
}

static void split_by_shared_memory(void)
{
    MPI_Comm comm;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -world_rank, MPI_INFO_NULL, &comm);
    CHECK_EQ(rank_in(comm), world_size - 1 - world_rank);
    check_and_free(comm);
    MPI_Comm_split_type(WORLD, MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

static void bad_arguments_are_named(void)
{
    test_return_errors();
    MPI_Comm comm = WORLD;
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_split(WORLD, -7, 0, &comm), MPI_ERR_ARG, "color", "-7");
    CHECK_ERROR(MPI_Comm_split_type(WORLD, 12345, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG, "12345");
    CHECK_ERROR(MPI_Comm_create_group(WORLD, group_of(WORLD), -9, &comm), MPI_ERR_TAG, "-9");
    if (world_size > 1)
        CHECK_ERROR(MPI_Comm_create(MPI_COMM_SELF, group_of(WORLD), &comm), MPI_ERR_GROUP);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(duplicates_keep_their_messages_apart);
    RUN(nonblocking_duplicates_overlap);
    RUN(split_orders_by_key_then_rank);
    RUN(create_takes_disjoint_groups);
    RUN(create_group_involves_only_its_members);
    RUN(create_from_group_needs_no_parent);
    RUN(split_by_shared_memory);
    RUN(bad_arguments_are_named);
    return test_finish();
}
