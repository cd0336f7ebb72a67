/* Opening, sizing and describing files, their error handlers, and bad arguments. Needs 2 ranks. */
#include <sys/fsuid.h>

#include "files.h"

static int try_open(const char *name, int mode)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file);
    if (code == MPI_SUCCESS)
        return MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void open_modes(void)
{
    const int create = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY;
    CHECK_ERROR(try_open("new", MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE, "MPI_File_open", "\"new\"");
    CHECK_ERROR(try_open("ufs:new", create), MPI_SUCCESS);
    CHECK_ERROR(try_open("new", create), MPI_ERR_FILE_EXISTS);
    CHECK_ERROR(try_open("new/inside", create), MPI_ERR_BAD_FILE);
    CHECK_ERROR(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_ERROR(try_open(world_rank ? "other" : "new", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    CHECK_ERROR(try_open("new", world_rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
    int bad[] = {0, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE,
                 MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, MPI_MODE_RDWR | 1 << 20};
    for (int i = 0; i < LENGTH(bad); i++)
        CHECK_ERROR(try_open("new", bad[i]), MPI_ERR_AMODE, "amode");
    CHECK_ERROR(try_open(NULL, MPI_MODE_RDONLY), MPI_ERR_ARG, "filename");

    /* The file is deleted even though the program has moved. */
    char folder[4096];
    MPI_File file = open_named("new", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, "");
    CHECK(getcwd(folder, sizeof folder) && chdir("/") == 0);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL && chdir(folder) == 0);
    CHECK_ERROR(MPI_File_delete("new", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, "MPI_File_delete");
}

static void permissions(void)
{
    MPI_File file = open_named("secret", MPI_MODE_CREATE | MPI_MODE_WRONLY, "file_perm=0200");
    MPI_File_close(&file);
    struct stat about;
    CHECK(stat("secret", &about) == 0 && (about.st_mode & 0777) == 0200);
    /* Root may read anything, so it acts as the file's new owner. */
    enum { NOBODY = 65534 };
    if (geteuid() == 0) {
        CHECK(chown("secret", NOBODY, -1) == 0 && chmod(".", 0711) == 0);
        setfsuid(NOBODY);
    }
    CHECK_ERROR(try_open("secret", MPI_MODE_RDONLY), MPI_ERR_ACCESS, "Permission denied");
    file = open_named("secret", MPI_MODE_WRONLY, "");
    interleave(file, 0, 1, MPI_INT);
    MPI_File_write_all(file, (int[]){1, 2}, 2, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(size_of(file), 2 * sizeof(int) * world_size);
    MPI_File_close(&file);
    setfsuid(geteuid());
    if (world_rank == 0)
        CHECK(MPI_File_delete("secret", MPI_INFO_NULL) == MPI_SUCCESS && access("secret", F_OK));
}

static void sizes(void)
{
    put_file("abcdef", 6);
    MPI_File file = open_named(NAME, MPI_MODE_RDWR, "");
    MPI_File_preallocate(file, 2);
    CHECK_FILE("abcdef", 6);
    MPI_File_set_size(file, 3);
    CHECK_EQ(size_of(file), 3);
    MPI_File_preallocate(file, 5);
    CHECK_FILE("abc\0\0", 5);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_set_size(file, world_rank), MPI_ERR_NOT_SAME, "size");
    CHECK_ERROR(MPI_File_set_size(file, -world_rank), MPI_ERR_ARG, "is negative");
    CHECK_EQ(size_of(file), 5);
    MPI_File_close(&file);
}

static void check_hint(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    char value[100];
    int length = sizeof value, found;
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK_TEXT(found ? value : "absent", expected);
    MPI_Info_free(&info);
}

static void queries(void)
{
    put_file("", 0);
    int given = MPI_MODE_RDWR | MPI_MODE_UNIQUE_OPEN, mode, likeness, size;
    MPI_File file = open_named(NAME, given, "cb_nodes=999 cb_buffer_size=70000 unheard_of=1");
    MPI_File_get_amode(file, &mode);
    CHECK_EQ(mode, given);
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file);
    MPI_Group group, world;
    MPI_File_get_group(file, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_compare(group, world, &likeness);
    CHECK_EQ(likeness, MPI_IDENT);

    MPI_Info info = info_of("cb_buffer_size=-5 romio_cb_write=Disable romio_cb_read=perhaps");
    MPI_File_set_info(file, info);
    MPI_Info_free(&info);
    check_hint(file, "cb_nodes", "2");
    check_hint(file, "cb_buffer_size", "70000");
    check_hint(file, "romio_cb_write", "disable");
    check_hint(file, "romio_cb_read", "automatic");
    check_hint(file, "filename", NAME);
    check_hint(file, "unheard_of", "absent");

    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char name[MPI_MAX_DATAREP_STRING];
    interleave(file, 7, 3, MPI_INT);
    MPI_File_get_view(file, &displacement, &etype, &filetype, name);
    MPI_Type_size(filetype, &size);
    CHECK(displacement == 7 + 12 * world_rank && etype == MPI_INT && size == 12);
    CHECK_TEXT(name, "native");
    MPI_Type_free(&filetype);
    MPI_File_close(&file);
}

static int try_view(MPI_File file, int second_start, int first_length)
{
    MPI_Datatype type;
    MPI_Type_indexed(2, (int[]){first_length, 1}, (int[]){2, second_start}, MPI_INT, &type);
    MPI_Type_commit(&type);
    int code = MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL);
    MPI_Type_free(&type);
    return code;
}

static void bad_views(void)
{
    MPI_File file = open_empty("");
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    MPI_Info none = MPI_INFO_NULL;
    CHECK_ERROR(try_view(file, -1, 1), MPI_ERR_IO, "filetype has a negative displacement");
    CHECK_ERROR(try_view(file, 0, 1), MPI_ERR_IO, "less than the one before");
    CHECK_ERROR(try_view(file, 3, 3), MPI_ERR_IO, "overlap");
    CHECK_ERROR(MPI_File_set_view(file, -7, MPI_INT, MPI_INT, "native", none), MPI_ERR_ARG, "-7");
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", none), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "morse", none),
                MPI_ERR_UNSUPPORTED_DATAREP, "morse");
    const char *name = world_rank ? "native" : "external32";
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, name, none), MPI_ERR_NOT_SAME);
    MPI_Datatype type = world_rank ? MPI_DATATYPE_NULL : MPI_INT;
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, type, "native", none), MPI_ERR_TYPE, "filetype");
    MPI_File_close(&file);
}

static void bad_accesses(void)
{
    MPI_File file = open_empty("");
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    int data[2] = {0, 0}, count = world_rank ? -1 : 1;
    MPI_Status status;
    CHECK_ERROR(MPI_File_write_at(file, -1, data, 1, MPI_INT, &status), MPI_ERR_ARG, "offset = -1");
    CHECK_ERROR(MPI_File_write_at(file, INT64_MAX, data, 1, MPI_INT, &status), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_write(file, data, 3, MPI_BYTE, &status), MPI_ERR_TYPE, "3 bytes");
    CHECK_ERROR(MPI_File_read(file, NULL, 1, MPI_INT, &status), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG, "offset = -1");
    CHECK_ERROR(MPI_File_seek(file, 0, 12345), MPI_ERR_ARG, "whence = 12345");

    /* One rank's bad argument fails the call on all, and leaves none waiting. */
    CHECK_ERROR(MPI_File_write_all(file, data, count, MPI_INT, &status), MPI_ERR_COUNT, "= -1");
    CHECK_ERROR(MPI_File_write_ordered(file, data, count, MPI_INT, &status), MPI_ERR_COUNT);
    MPI_Request request;
    int code = MPI_File_iwrite_all(file, data, count, MPI_INT, &request);
    CHECK_ERROR(code ? code : MPI_Wait(&request, &status), MPI_ERR_COUNT);
    CHECK_EQ(size_of(file), 0);

    CHECK_ERROR(MPI_File_read_all_end(file, data, &status), MPI_ERR_IO, "no matching");
    CHECK_ERROR(MPI_File_read_all_begin(file, data, 1, MPI_INT), MPI_SUCCESS);
    CHECK_ERROR(MPI_File_read_all_begin(file, data, 1, MPI_INT), MPI_ERR_IO, "has not ended");
    CHECK_ERROR(MPI_File_write_all_end(file, data, &status), MPI_ERR_IO);
    CHECK_ERROR(MPI_File_read_all_end(file, data, &status), MPI_SUCCESS);
    MPI_File stale = file;
    MPI_File_close(&file);
    CHECK_ERROR(MPI_File_sync(stale), MPI_ERR_FILE, "freed");
    CHECK_ERROR(MPI_File_close(&file), MPI_ERR_FILE, "MPI_FILE_NULL");

    MPI_File_open(MPI_COMM_SELF, NAME, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    CHECK_ERROR(MPI_File_write(file, data, 1, MPI_INT, &status), MPI_ERR_READ_ONLY);
    CHECK_ERROR(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY);
    MPI_File_close(&file);
    MPI_File_open(MPI_COMM_SELF, NAME, MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    CHECK_ERROR(MPI_File_read(file, data, 1, MPI_INT, &status), MPI_ERR_ACCESS);
    MPI_File_close(&file);
}

static MPI_File blamed;
static int handled_class;

static void note_error(MPI_File *file, int *code, ...)
{
    blamed = *file;
    MPI_Error_class(*code, &handled_class);
}

static void handlers(void)
{
    MPI_Errhandler handler;
    MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(note_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    try_open("missing", MPI_MODE_RDONLY);
    CHECK(blamed == MPI_FILE_NULL && handled_class == MPI_ERR_NO_SUCH_FILE);

    /* A new file inherits the handler, which also hears of its requests' errors. */
    MPI_File file;
    MPI_File_open(MPI_COMM_SELF, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    MPI_Request request;
    CHECK_ERROR(MPI_File_iwrite(file, "x", 1, MPI_CHAR, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    CHECK(blamed == file && handled_class == MPI_ERR_NO_SPACE);
    CHECK_ERROR(MPI_File_call_errhandler(file, MPI_ERR_QUOTA), MPI_SUCCESS);
    CHECK_EQ(handled_class, MPI_ERR_QUOTA);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(open_modes);
    RUN(permissions);
    RUN(sizes);
    RUN(queries);
    RUN(bad_views);
    RUN(bad_accesses);
    RUN(handlers);
    return test_finish();
}
