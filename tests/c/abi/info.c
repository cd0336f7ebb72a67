/* Info objects, which also work before MPI_Init and after MPI_Finalize. */
#include "check.h"

static void pairs_keep_their_order(void)
{
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY + 1];
    int count, found, length = sizeof text;
    MPI_Info_create(&info);
    MPI_Info_set(info, "b", "1");
    MPI_Info_set(info, "a", "2");
    MPI_Info_set(info, "b", "not \xff UTF-8");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "b");
    MPI_Info_get_nkeys(info, &count);
    CHECK_EQ(count, 1);
    MPI_Info_get_nthkey(copy, 1, text);
    CHECK_TEXT(text, "a");
    MPI_Info_get_string(copy, "b", &length, text, &found);
    CHECK_TEXT(text, "not \xff UTF-8");
    MPI_Info_free(&copy);
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
}

static void values_are_cut_to_the_buffer(void)
{
    MPI_Info info;
    char text[] = "........";
    int found, length = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");
    MPI_Info_get_string(info, "key", &length, NULL, &found);
    CHECK(found && length == 6);
    length = 3;
    MPI_Info_get_string(info, "key", &length, text, &found);
    CHECK(memcmp(text, "va\0.", 4) == 0);
    MPI_Info_get(info, "key", 3, text, &found);
    CHECK_TEXT(text, "val");
    MPI_Info_get_valuelen(info, "other", &length, &found);
    CHECK(!found && length == 6);
    MPI_Info_free(&info);
}

static void bad_keys_and_values_are_refused(void)
{
    MPI_Info info;
    char too_long[2 * MPI_MAX_INFO_VAL] = {0};
    memset(too_long, 'x', sizeof too_long - 1);
    test_return_errors();
    MPI_Info_create(&info);
    CHECK_ERROR(MPI_Info_set(info, too_long, "value"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(info, "key", too_long), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY, "absent");
    CHECK_ERROR(MPI_Info_get_nthkey(info, 0, too_long), MPI_ERR_ARG, "n = 0");
    CHECK_ERROR(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO, "MPI_INFO_NULL");
    MPI_Info_free(&info);
}

static void the_environment_gives_the_size_of_the_job(void)
{
    char text[16];
    int found, length = sizeof text;
    MPI_Info_get_string(MPI_INFO_ENV, "maxprocs", &length, text, &found);
    CHECK(found);
    CHECK_EQ(atoi(text), world_size);
}

int main(int argc, char **argv)
{
    pairs_keep_their_order();
    test_init(argc, argv);
    RUN(values_are_cut_to_the_buffer);
    RUN(bad_keys_and_values_are_refused);
    RUN(the_environment_gives_the_size_of_the_job);
    int result = test_finish();
    pairs_keep_their_order();
    return result;
}
