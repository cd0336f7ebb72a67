/* Splits by hardware (7.4.2). Needs 4 ranks, one on each core of two packages of two cores. */
#include "comm.h"

static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static void check_value(MPI_Info info, const char *key, const char *expected)
{
    char value[64];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK_TEXT(found ? value : "no such key", expected);
}

static void guided_by_name(void)
{
    const struct {
        int type;
        const char *key, *value;
        int size;
    } splits[] = {
        {MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "mpi_shared_memory", 4},
        {MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "hwloc://Machine", 4},
        {MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "hwloc://Package", 2},
        {MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_hw_resource_type", "core", 1},
        {MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD", 4},
        {MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF", 1},
        {MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "abacus", 0},
    };
    for (int i = 0; i < LENGTH(splits); i++) {
        MPI_Comm comm;
        MPI_Comm_split_type(WORLD, splits[i].type, 0, info_with(splits[i].key, splits[i].value),
                            &comm);
        CHECK_EQ(comm == MPI_COMM_NULL ? 0 : size_of(comm), splits[i].size);
        if (comm != MPI_COMM_NULL) {
            CHECK_EQ(rank_in(comm), world_rank % splits[i].size);
            check_and_free(comm);
        }
    }
}

static void unguided_goes_down_one_level_at_a_time(void)
{
    MPI_Comm package, core, nothing;
    MPI_Info info = info_with("unrelated", "key");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &package);
    check_value(info, "mpi_hw_resource_type", "hwloc://Package");
    MPI_Comm_split_type(package, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &core);
    check_value(info, "mpi_hw_resource_type", "hwloc://Core");
    MPI_Comm_split_type(core, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &nothing);
    CHECK(size_of(package) == 2 && size_of(core) == 1 && nothing == MPI_COMM_NULL);
}

static void resources_of_this_rank(void)
{
    MPI_Info info;
    MPI_Get_hw_resource_info(&info);
    check_value(info, "hwloc://Core", "true");
    check_value(info, "hwloc://L2Cache", "false");
}

static void known_hints_are_kept_and_not_inherited(void)
{
    MPI_Comm comm, copy;
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "mpi_assert_exact_length", "perhaps");
    MPI_Info_set(info, "unknown", "true");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Comm_set_info(comm, info_with("mpi_assert_no_any_source", "true"));
    MPI_Comm_get_info(comm, &info);
    check_value(info, "mpi_assert_no_any_tag", "true");
    check_value(info, "mpi_assert_no_any_source", "true");
    check_value(info, "mpi_assert_exact_length", "false");
    check_value(info, "unknown", "no such key");
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_get_info(copy, &info);
    check_value(info, "mpi_assert_no_any_tag", "false");
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(guided_by_name);
    RUN(unguided_goes_down_one_level_at_a_time);
    RUN(resources_of_this_rank);
    RUN(known_hints_are_kept_and_not_inherited);
    return test_finish();
}
