/* Individual and shared file pointers (MPI 5.0, 14.4.3 and 14.4.4). */
#include "files.h"

static MPI_Offset position_of(MPI_File file)
{
    MPI_Offset position;
    MPI_File_get_position(file, &position);
    return position;
}

/* Collective, so that nobody moves the pointer meanwhile. */
static MPI_Offset shared_position_of(MPI_File file)
{
    MPI_Offset position;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_get_position_shared(file, &position);
    MPI_Barrier(MPI_COMM_WORLD);
    return position;
}

static void the_individual_pointer_counts_etypes(void)
{
    MPI_File file = open_empty("");
    interleave(file, 100, 2, MPI_INT);
    int values[] = {1, 2, 3, 4, 5, 6}, found[6];
    MPI_Request request;
    MPI_File_write(file, values, 3, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iwrite(file, values + 3, 3, MPI_INT, &request);
    CHECK_EQ(position_of(file), 6);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 1, found, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(found[0], 2);
    CHECK_EQ(position_of(file), 6);

    MPI_File_sync(file);
    MPI_File_seek(file, -1, MPI_SEEK_END);
    MPI_File_seek(file, -2, MPI_SEEK_CUR);
    CHECK_EQ(position_of(file), 3);
    MPI_Offset address;
    MPI_File_get_byte_offset(file, 3, &address);
    CHECK_EQ(address, 100 + 8 * world_rank + 8 * world_size + 4);
    MPI_Status status;
    MPI_File_read(file, found, 6, MPI_INT, &status);
    CHECK_EQ(count_of(&status, MPI_INT), 3);
    CHECK(memcmp(found, values + 3, 3 * sizeof(int)) == 0);

    interleave(file, 0, 1, MPI_INT);
    CHECK_EQ(position_of(file), 0);
    MPI_File_close(&file);
}

static void shared_accesses_never_collide(void)
{
    enum { RECORDS = 200 };
    MPI_File file = open_empty("");
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int i = 0; i < RECORDS; i++) {
        int record[2] = {world_rank * RECORDS + i, ~(world_rank * RECORDS + i)};
        MPI_Request request = MPI_REQUEST_NULL;
        if (i % 2)
            MPI_File_write_shared(file, record, 2, MPI_INT, MPI_STATUS_IGNORE);
        else
            MPI_File_iwrite_shared(file, record, 2, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(shared_position_of(file), 2 * RECORDS * world_size);
    CHECK_EQ(position_of(file), 0);

    MPI_File_seek_shared(file, -2 * RECORDS * world_size, MPI_SEEK_END);
    int *seen = calloc(RECORDS * world_size, sizeof *seen);
    for (int i = 0; i < RECORDS; i++) {
        int record[2];
        MPI_Request request = MPI_REQUEST_NULL;
        if (i % 2)
            MPI_File_read_shared(file, record, 2, MPI_INT, MPI_STATUS_IGNORE);
        else
            MPI_File_iread_shared(file, record, 2, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(record[1], ~record[0]);
        seen[record[0]]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, RECORDS * world_size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < RECORDS * world_size; i++)
        CHECK_EQ(seen[i], 1);
    free(seen);
    MPI_File_close(&file);
}

/* Rank r has r bytes, so rank 0 has none. */
static void ordered_accesses_follow_the_ranks(void)
{
    int total = world_size * (world_size - 1) / 2, before = world_rank * (world_rank - 1) / 2;
    char *whole = new_pattern(2 * total, 3), *found = malloc(world_size);
    MPI_File file = open_empty("");
    MPI_Status status;
    MPI_File_write_ordered(file, whole + before, world_rank, MPI_BYTE, &status);
    CHECK_EQ(count_of(&status, MPI_BYTE), world_rank);
    MPI_File_write_ordered_begin(file, whole + total + before, world_rank, MPI_BYTE);
    MPI_File_write_ordered_end(file, whole + total + before, &status);
    CHECK_EQ(shared_position_of(file), 2 * total);
    CHECK_FILE(whole, 2 * total);

    MPI_File_seek_shared(file, -2 * total, MPI_SEEK_CUR);
    MPI_File_read_ordered(file, found, world_rank, MPI_BYTE, &status);
    CHECK(memcmp(found, whole + before, world_rank) == 0);
    MPI_File_read_ordered_begin(file, found, world_rank, MPI_BYTE);
    MPI_File_read_ordered_end(file, found, &status);
    CHECK_EQ(count_of(&status, MPI_BYTE), world_rank);
    CHECK(memcmp(found, whole + total + before, world_rank) == 0);
    MPI_File_close(&file);
    free(whole);
    free(found);
}

static void append_starts_both_pointers_at_the_end(void)
{
    put_file("start", 5);
    MPI_File file = open_named(NAME, MPI_MODE_WRONLY | MPI_MODE_APPEND, "");
    CHECK_EQ(position_of(file), 5);
    CHECK_EQ(shared_position_of(file), 5);
    MPI_File_write_ordered(file, "!", world_rank == 0, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_write_at_all(file, 0, "S", world_rank == 0, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_FILE("Start!", 6);
    MPI_File_close(&file);
}

static void a_sequential_file_has_only_the_shared_pointer(void)
{
    put_file("", 0);
    MPI_File file = open_named(NAME, MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, "");
    MPI_File_write_ordered(file, "abc", 3, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char name[MPI_MAX_DATAREP_STRING];
    MPI_File_get_view(file, &displacement, &etype, &filetype, name);
    CHECK_EQ(displacement, 3 * world_size);
    CHECK_EQ(shared_position_of(file), 0);

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    const int refused = MPI_ERR_UNSUPPORTED_OPERATION;
    CHECK_ERROR(MPI_File_write(file, name, 1, MPI_INT, MPI_STATUS_IGNORE), refused, "SEQUENTIAL");
    CHECK_ERROR(MPI_File_write_at(file, 0, name, 1, MPI_INT, MPI_STATUS_IGNORE), refused);
    CHECK_ERROR(MPI_File_seek(file, 0, MPI_SEEK_SET), refused);
    CHECK_ERROR(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), refused);
    CHECK_ERROR(MPI_File_set_size(file, 0), refused);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    MPI_File_close(&file);
}

static void a_read_only_view_may_overlap_itself(void)
{
    put_file("0123456789", 10);
    MPI_File file = open_named(NAME, MPI_MODE_RDONLY, "romio_cb_read=enable");
    MPI_Datatype overlapping;
    MPI_Type_indexed(2, (int[]){3, 3}, (int[]){0, 1}, MPI_CHAR, &overlapping);
    MPI_Type_commit(&overlapping);
    MPI_File_set_view(file, 0, MPI_CHAR, overlapping, "native", MPI_INFO_NULL);
    char found[20] = "";
    MPI_File_read_all(file, found, 19, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_TEXT(found, "01212345656789");
    MPI_File_close(&file);
    MPI_Type_free(&overlapping);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(the_individual_pointer_counts_etypes);
    RUN(shared_accesses_never_collide);
    RUN(ordered_accesses_follow_the_ranks);
    RUN(append_starts_both_pointers_at_the_end);
    RUN(a_sequential_file_has_only_the_shared_pointer);
    RUN(a_read_only_view_may_overlap_itself);
    return test_finish();
}
