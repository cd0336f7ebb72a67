/* Group operations (7.3). Needs 4 ranks. */
#include "comm.h"

#define CHECK_MEMBERS(group, ...) \
    check_members(group, (int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__})))

/* Also frees the group. */
static void check_members(MPI_Group group, const int *members, int count)
{
    int size, rank, expected_rank = MPI_UNDEFINED;
    MPI_Group_size(group, &size);
    CHECK_EQ(size, count);
    for (int i = 0; i < count; i++) {
        CHECK_EQ(world_rank_of(group, i), members[i]);
        if (members[i] == world_rank)
            expected_rank = i;
    }
    MPI_Group_rank(group, &rank);
    CHECK_EQ(rank, expected_rank);
    MPI_Group_free(&group);
    CHECK(group == MPI_GROUP_NULL);
}

static void selections(void)
{
    MPI_Group world = group_of(WORLD), group;
    MPI_Group_incl(world, 3, (int[]){3, 0, 2}, &group);
    CHECK_MEMBERS(group, 3, 0, 2);
    MPI_Group_excl(world, 2, (int[]){2, 0}, &group);
    CHECK_MEMBERS(group, 1, 3);
    MPI_Group_range_incl(world, 2, (int[][3]){{3, 0, -2}, {0, 0, 5}}, &group);
    CHECK_MEMBERS(group, 3, 1, 0);
    MPI_Group_range_excl(world, 1, (int[][3]){{0, 3, 3}}, &group);
    CHECK_MEMBERS(group, 1, 2);
    MPI_Group_incl(world, 0, NULL, &group);
    CHECK(group == MPI_GROUP_EMPTY);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static void set_operations_keep_the_first_order(void)
{
    MPI_Group high = world_range(3, 1, -1), low = world_range(0, 2, 1), group;
    MPI_Group_union(high, low, &group);
    CHECK_MEMBERS(group, 3, 2, 1, 0);
    MPI_Group_intersection(high, low, &group);
    CHECK_MEMBERS(group, 2, 1);
    MPI_Group_difference(high, low, &group);
    CHECK_MEMBERS(group, 3);
    MPI_Group_difference(low, low, &group);
    CHECK(group == MPI_GROUP_EMPTY);
}

static void comparison_and_translation(void)
{
    MPI_Group world = group_of(WORLD), odd = world_range(1, 3, 2);
    int result, ranks[3];
    MPI_Group_compare(world, world_range(0, 3, 1), &result);
    CHECK_EQ(result, MPI_IDENT);
    MPI_Group_compare(world, world_range(3, 0, -1), &result);
    CHECK_EQ(result, MPI_SIMILAR);
    MPI_Group_compare(odd, world_range(0, 2, 2), &result);
    CHECK_EQ(result, MPI_UNEQUAL);

    MPI_Group_translate_ranks(world, 3, (int[]){3, 2, MPI_PROC_NULL}, odd, ranks);
    CHECK(ranks[0] == 1 && ranks[1] == MPI_UNDEFINED && ranks[2] == MPI_PROC_NULL);
}

static void bad_ranks_are_named(void)
{
    test_return_errors();
    MPI_Group world = group_of(WORLD), group;
    int rank;
    CHECK_ERROR(MPI_Group_incl(world, 1, (int[]){4}, &group), MPI_ERR_RANK, "ranks", "4");
    CHECK_ERROR(MPI_Group_excl(world, 2, (int[]){1, 1}, &group), MPI_ERR_RANK, "twice");
    CHECK_ERROR(MPI_Group_incl(world, -1, &rank, &group), MPI_ERR_ARG, "-1");
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 3, 0}}, &group), MPI_ERR_ARG,
                "stride of 0");
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 3, -1}}, &group), MPI_ERR_ARG,
                "stride of -1");
    CHECK_ERROR(MPI_Group_range_excl(world, 1, (int[][3]){{0, INT32_MAX, 1}}, &group),
                MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_translate_ranks(world, 1, (int[]){9}, world, &rank), MPI_ERR_RANK, "9");
    CHECK_ERROR(MPI_Group_size(MPI_GROUP_NULL, &rank), MPI_ERR_GROUP);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(selections);
    RUN(set_operations_keep_the_first_order);
    RUN(comparison_and_translation);
    RUN(bad_ranks_are_named);
    return test_finish();
}
