/* Attribute caching and names (7.7, 7.8), and the predefined attributes (9.1.2). */
#include "check.h"

/* Attribute values are addresses in here, so that "copying" can add one. */
static char marks[8];
static int extra_state, deletions;
static void *last_deleted;

static void *attribute(MPI_Comm comm, int key)
{
    void *value;
    int found = -1;
    MPI_Comm_get_attr(comm, key, &value, &found);
    return found ? value : NULL;
}

static int copy_next(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *keep)
{
    CHECK(extra == &extra_state && attribute(comm, key) == value);
    *(void **)copy = (char *)value + 1;
    *keep = 1;
    return MPI_SUCCESS;
}

static int note_deletion(MPI_Comm comm, int key, void *value, void *extra)
{
    CHECK(comm != MPI_COMM_NULL && extra == &extra_state);
    deletions++;
    last_deleted = value;
    return MPI_SUCCESS;
}

static void set_replace_and_delete(void)
{
    int key;
    deletions = 0;
    MPI_Comm_create_keyval(copy_next, note_deletion, &key, &extra_state);
    CHECK(!attribute(MPI_COMM_WORLD, key));
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &marks[0]);
    CHECK(attribute(MPI_COMM_WORLD, key) == &marks[0] && !attribute(MPI_COMM_SELF, key));
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &marks[1]);
    CHECK(deletions == 1 && last_deleted == &marks[0]);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    CHECK(deletions == 2 && last_deleted == &marks[1] && !attribute(MPI_COMM_WORLD, key));
    MPI_Comm_free_keyval(&key);
    CHECK_EQ(key, MPI_KEYVAL_INVALID);
}

static void only_duplication_copies(void)
{
    int custom, same, dropped;
    MPI_Comm_create_keyval(copy_next, MPI_COMM_NULL_DELETE_FN, &custom, &extra_state);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &same, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm original, copies[3], split;
    MPI_Comm_dup(MPI_COMM_WORLD, &original);
    MPI_Comm_set_attr(original, custom, &marks[0]);
    MPI_Comm_set_attr(original, same, &marks[2]);
    MPI_Comm_set_attr(original, dropped, &marks[4]);

    MPI_Request request;
    MPI_Comm_split(original, 0, 0, &split);
    MPI_Comm_dup(original, &copies[0]);
    MPI_Comm_dup_with_info(original, MPI_INFO_NULL, &copies[1]);
    MPI_Comm_idup(original, &copies[2], &request);
    /* The copy is of the attributes as they were at the call. */
    MPI_Comm_set_attr(original, same, &marks[6]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < LENGTH(copies); i++) {
        CHECK(attribute(copies[i], custom) == &marks[1]);
        CHECK(attribute(copies[i], same) == &marks[2]);
        CHECK(!attribute(copies[i], dropped));
        MPI_Comm_free(&copies[i]);
    }
    CHECK(!attribute(split, same));
    MPI_Comm_free(&split);
    MPI_Comm_free(&original);
    MPI_Comm_free_keyval(&custom);
    MPI_Comm_free_keyval(&same);
    MPI_Comm_free_keyval(&dropped);
}

static void freed_key_lasts_while_it_is_used(void)
{
    int key, next_key;
    MPI_Comm comm, copy;
    deletions = 0;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &key, &extra_state);
    MPI_Comm_set_attr(comm, key, &marks[3]);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &next_key, NULL);
    CHECK(!attribute(comm, next_key) && deletions == 0);
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
    CHECK(deletions == 2 && last_deleted == &marks[3]);
    MPI_Comm_free_keyval(&next_key);
}

static int verdict_of_callbacks;

static int refuse_copy(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *keep)
{
    *keep = 0;
    return verdict_of_callbacks;
}

static int refuse_deletion(MPI_Comm comm, int key, void *value, void *extra)
{
    return verdict_of_callbacks;
}

static void failing_callback_fails_the_call(void)
{
    test_return_errors();
    int key;
    MPI_Comm comm, copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(refuse_copy, refuse_deletion, &key, NULL);
    MPI_Comm_set_attr(comm, key, &marks[0]);
    verdict_of_callbacks = MPI_ERR_OTHER;
    CHECK_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER);
    CHECK_ERROR(MPI_Comm_delete_attr(comm, key), MPI_ERR_OTHER);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_OTHER);
    verdict_of_callbacks = MPI_SUCCESS;
    CHECK_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);
    MPI_Comm_free_keyval(&key);
}

static int note_type_deletion(MPI_Datatype type, int key, void *value, void *extra)
{
    deletions++;
    return MPI_SUCCESS;
}

static void datatypes_have_keys_of_their_own(void)
{
    int key, found;
    void *value;
    MPI_Datatype copy;
    deletions = 0;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, note_type_deletion, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, &marks[5]);
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, key, &value, &found);
    CHECK(found && value == &marks[5]);
    MPI_Type_get_attr(MPI_FLOAT, key, &value, &found);
    CHECK(!found);
    MPI_Type_free(&copy);
    MPI_Type_delete_attr(MPI_INT, key);
    CHECK_EQ(deletions, 2);

    test_return_errors();
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, key, value), MPI_ERR_KEYVAL);
    MPI_Type_free_keyval(&key);
}

static void predefined_attributes_are_read_only(void)
{
    CHECK(*(int *)attribute(MPI_COMM_WORLD, MPI_TAG_UB) >= 32767);
    CHECK_EQ(*(int *)attribute(MPI_COMM_WORLD, MPI_IO), MPI_ANY_SOURCE);
    CHECK(*(int *)attribute(MPI_COMM_WORLD, MPI_LASTUSEDCODE) >= MPI_ERR_LASTCODE);
    int *global_clock = attribute(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL);
    CHECK(!global_clock || *global_clock == 0 || *global_clock == 1);

    test_return_errors();
    int key = MPI_TAG_UB;
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, key, marks), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_delete_attr(MPI_COMM_WORLD, key), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_free_keyval(&key), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_KEYVAL_INVALID, marks), MPI_ERR_KEYVAL);
}

static void names(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm comm;
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK_TEXT(name, "MPI_COMM_WORLD");
    MPI_Type_get_name(MPI_DOUBLE, name, &length);
    CHECK_TEXT(name, "MPI_DOUBLE");
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_get_name(comm, name, &length);
    CHECK(length == 0 && name[0] == '\0');
    MPI_Comm_set_name(comm, " rows");
    MPI_Comm_get_name(comm, name, &length);
    CHECK_TEXT(name, " rows");
    CHECK_EQ(length, 5);
    MPI_Comm_free(&comm);
}

/* MPI_Finalize begins by deleting these, the latest first, while MPI still works (11.2.4). */
static int delete_at_finalize(MPI_Comm comm, int key, void *value, void *extra)
{
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized && comm == MPI_COMM_SELF && value == &marks[2 - deletions]);
    deletions++;
    return MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(set_replace_and_delete);
    RUN(only_duplication_copies);
    RUN(freed_key_lasts_while_it_is_used);
    RUN(failing_callback_fails_the_call);
    RUN(datatypes_have_keys_of_their_own);
    RUN(predefined_attributes_are_read_only);
    RUN(names);

    int keys[3];
    for (int i = 0; i < 3; i++)
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_at_finalize, &keys[i], NULL);
    for (int i = 0; i < 3; i++)
        MPI_Comm_set_attr(MPI_COMM_SELF, keys[(i + 1) % 3], &marks[i]);
    deletions = 0;
    int verdict = test_finish();
    CHECK_EQ(deletions, 3);
    return verdict;
}
