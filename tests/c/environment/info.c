/* Info objects (chapter 10). */
#include "check.h"

static int key_count(MPI_Info info)
{
    int count = -1;
    MPI_Info_get_nkeys(info, &count);
    return count;
}

/* The key's value, or "(unset)". Valid until the next call. */
static const char *value_of(MPI_Info info, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    return found ? value : "(unset)";
}

static void set_replace_and_delete(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    CHECK_EQ(key_count(info), 0);
    MPI_Info_set(info, "colour", "red");
    MPI_Info_set(info, "Colour", "grün und blau");
    MPI_Info_set(info, "colour", "blue");
    CHECK_EQ(key_count(info), 2);
    CHECK_TEXT(value_of(info, "colour"), "blue");
    CHECK_TEXT(value_of(info, "Colour"), "grün und blau");
    MPI_Info_delete(info, "colour");
    CHECK_TEXT(value_of(info, "colour"), "(unset)");
    CHECK_EQ(key_count(info), 1);
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
}

static void duplicate_keeps_the_order_and_is_independent(void)
{
    MPI_Info info, copy;
    char key[MPI_MAX_INFO_KEY + 1], copied_key[MPI_MAX_INFO_KEY + 1];
    MPI_Info_create(&info);
    for (int i = 0; i < 100; i++) {
        snprintf(key, sizeof key, "key%d", i * 37 % 100);
        MPI_Info_set(info, key, key);
    }
    MPI_Info_dup(info, &copy);
    CHECK_EQ(key_count(copy), 100);
    for (int i = 0; i < 100; i++) {
        MPI_Info_get_nthkey(info, i, key);
        MPI_Info_get_nthkey(copy, i, copied_key);
        CHECK_TEXT(copied_key, key);
        CHECK_TEXT(value_of(copy, key), key);
    }
    MPI_Info_set(info, "key1", "changed");
    MPI_Info_free(&info);
    CHECK_TEXT(value_of(copy, "key1"), "key1");
    MPI_Info_free(&copy);
}

static void short_buffers_truncate(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdef");
    char value[] = "########";
    int length = 0, found = 0;
    MPI_Info_get_string(info, "key", &length, value, &found);
    CHECK(found && length == 7);
    CHECK_TEXT(value, "########");

    length = 3;
    MPI_Info_get_string(info, "key", &length, value, &found);
    CHECK(length == 7 && memcmp(value, "ab\0#", 4) == 0);
    length = 5;
    MPI_Info_get_string(info, "other", &length, value, &found);
    CHECK(!found && length == 5);

    /* The deprecated pair does not count the terminator. */
    MPI_Info_get_valuelen(info, "key", &length, &found);
    CHECK(found && length == 6);
    MPI_Info_get(info, "key", 6, value, &found);
    CHECK(found && memcmp(value, "abcdef\0#", 8) == 0);
    MPI_Info_free(&info);
}

static const char *text_of_length(int length)
{
    static char text[2 * MPI_MAX_INFO_VAL];
    memset(text, 'x', length);
    text[length] = '\0';
    return text;
}

static void limits_and_errors(void)
{
    test_return_errors();
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY + 1];
    MPI_Info_create(&info);
    CHECK_EQ(MPI_Info_set(info, text_of_length(MPI_MAX_INFO_KEY - 1), "v"), MPI_SUCCESS);
    CHECK_EQ(MPI_Info_set(info, "k", text_of_length(MPI_MAX_INFO_VAL - 1)), MPI_SUCCESS);
    CHECK_EQ(strlen(value_of(info, "k")), MPI_MAX_INFO_VAL - 1);
    CHECK_ERROR(MPI_Info_set(info, text_of_length(MPI_MAX_INFO_KEY + 1), "v"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(info, "k", text_of_length(MPI_MAX_INFO_VAL + 1)), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Info_set(info, "", "v"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY, "absent");
    CHECK_ERROR(MPI_Info_get_nthkey(info, 2, key), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Info_set(MPI_INFO_NULL, "k", "v"), MPI_ERR_INFO);
    CHECK_EQ(key_count(info), 2);
    MPI_Info_free(&info);
}

static void environment_describes_the_job(void)
{
    MPI_Info created;
    MPI_Info_create_env(0, NULL, &created);
    CHECK_EQ(atoi(value_of(MPI_INFO_ENV, "maxprocs")), world_size);
    CHECK_EQ(atoi(value_of(created, "maxprocs")), world_size);
    MPI_Info_free(&created);
}

int main(int argc, char **argv)
{
    /* Info objects work at any time (11.4.1). */
    MPI_Info lasting;
    MPI_Info_create(&lasting);
    MPI_Info_set(lasting, "made", "before MPI_Init");

    test_init(argc, argv);
    RUN(set_replace_and_delete);
    RUN(duplicate_keeps_the_order_and_is_independent);
    RUN(short_buffers_truncate);
    RUN(limits_and_errors);
    RUN(environment_describes_the_job);
    int verdict = test_finish();

    CHECK_TEXT(value_of(lasting, "made"), "before MPI_Init");
    MPI_Info_free(&lasting);
    return verdict;
}
