/* Attributes and names, on communicators and datatypes. */
#include "check.h"

static struct {
    intptr_t values[8];
    int count, result;
} deleted;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)state;
    if (deleted.result == MPI_SUCCESS)
        deleted.values[deleted.count++] = (intptr_t)value;
    return deleted.result;
}

static int copy_plus_state(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag)
{
    (void)comm, (void)key;
    *(intptr_t *)out = (intptr_t)in + (intptr_t)state;
    *flag = 1;
    return state ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

/* The attribute's value, or -1 if it is not set. */
static intptr_t value_of(MPI_Comm comm, int key)
{
    intptr_t value;
    int found;
    MPI_Comm_get_attr(comm, key, &value, &found);
    return found ? value : -1;
}

static void copy_callbacks_decide_what_a_duplicate_gets(void)
{
    int dropped, kept, changed;
    MPI_Comm original, copy;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &kept, NULL);
    MPI_Comm_create_keyval(copy_plus_state, MPI_COMM_NULL_DELETE_FN, &changed, (void *)100);
    MPI_Comm_dup(MPI_COMM_WORLD, &original);
    MPI_Comm_set_attr(original, dropped, (void *)1);
    MPI_Comm_set_attr(original, kept, (void *)2);
    MPI_Comm_set_attr(original, changed, (void *)3);
    MPI_Comm_dup(original, &copy);
    CHECK_EQ(value_of(copy, dropped), -1);
    CHECK_EQ(value_of(copy, kept), 2);
    CHECK_EQ(value_of(copy, changed), 103);
    MPI_Comm_free(&original);
    MPI_Comm_free(&copy);
}

static void every_value_is_deleted_once(void)
{
    int key;
    MPI_Comm comm;
    deleted.count = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, key, (void *)1);
    MPI_Comm_set_attr(comm, key, (void *)2);
    MPI_Comm_delete_attr(comm, key);
    MPI_Comm_set_attr(comm, key, (void *)3);
    int freed = key;
    MPI_Comm_free_keyval(&key);
    CHECK_EQ(key, MPI_KEYVAL_INVALID);
    CHECK_EQ(value_of(MPI_COMM_WORLD, freed), -1);
    MPI_Comm_free(&comm);
    test_return_errors();
    CHECK_ERROR(MPI_Comm_free_keyval(&freed), MPI_ERR_KEYVAL);
    CHECK_EQ(deleted.count, 3);
    for (int i = 0; i < 3; i++)
        CHECK_EQ(deleted.values[i], i + 1);
}

static void a_failing_callback_fails_the_call(void)
{
    int key;
    MPI_Comm comm, copy = MPI_COMM_SELF;
    test_return_errors();
    MPI_Comm_create_keyval(copy_plus_state, note_deletion, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, key, (void *)1);
    CHECK_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_NO_MEM);
    CHECK(copy == MPI_COMM_NULL);
    deleted.result = MPI_ERR_IO;
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_IO);
    CHECK_EQ(value_of(comm, key), 1);
    deleted.result = MPI_SUCCESS;
    CHECK_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);
}

static void keys_belong_to_one_kind_of_object(void)
{
    int key, found;
    void *value;
    MPI_Datatype copy;
    test_return_errors();
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, &key);
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, key, &value, &found);
    CHECK(found && value == &key);
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL), MPI_ERR_KEYVAL, "MPI_Datatype");
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    MPI_Type_free(&copy);
}

static void the_world_describes_the_job(void)
{
    CHECK(*(int *)value_of(MPI_COMM_WORLD, MPI_TAG_UB) >= 32767);
    CHECK_EQ(*(int *)value_of(MPI_COMM_WORLD, MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(*(int *)value_of(MPI_COMM_WORLD, MPI_APPNUM), 0);
    CHECK(*(int *)value_of(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE) >= world_size);
}

static void names_are_kept_within_the_limit(void)
{
    char name[MPI_MAX_OBJECT_NAME], long_name[1000] = {0};
    int length;
    MPI_Type_get_name(MPI_DOUBLE_INT, name, &length);
    CHECK_TEXT(name, "MPI_DOUBLE_INT");
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK_TEXT(name, "MPI_COMM_WORLD");
    MPI_Comm_set_name(MPI_COMM_WORLD, " all  ");
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK_TEXT(name, " all");
    MPI_Comm_set_name(MPI_COMM_WORLD, memset(long_name, 'x', sizeof long_name - 1));
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK_EQ(length, MPI_MAX_OBJECT_NAME - 1);
}

static int communicate_during_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    MPI_Barrier(MPI_COMM_WORLD);
    return note_deletion(comm, key, value, state);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(copy_callbacks_decide_what_a_duplicate_gets);
    RUN(every_value_is_deleted_once);
    RUN(a_failing_callback_fails_the_call);
    RUN(keys_belong_to_one_kind_of_object);
    RUN(the_world_describes_the_job);
    RUN(names_are_kept_within_the_limit);

    deleted.count = 0;
    for (intptr_t value = 1; value <= 2; value++) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, communicate_during_finalize, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)value);
    }
    int result = test_finish();
    CHECK(deleted.count == 2 && deleted.values[0] == 2 && deleted.values[1] == 1);
    return result;
}
