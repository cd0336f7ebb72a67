/* System calls that are interrupted, do a part, or fail. This program's own pread, pwrite and so
 * on take the place of the C library's. */
#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "files.h"

enum { INTS = 40000, BYTES = INTS * sizeof(int) };

/* From this method on, rank 0 is sure to make system calls. */
enum { FIRST_UNMAPPED = 2 };

static _Atomic bool fitful;
/* The error of every call, if it is not zero. */
static _Atomic int failure, calls, syncs;

static ssize_t misbehave(long call, int file, void *memory, size_t length, off_t address)
{
    if (failure || (fitful && calls++ % 3 == 0)) {
        errno = failure ? failure : EINTR;
        return -1;
    }
    return syscall(call, file, memory, fitful ? length / 2 + length % 2 : length, address);
}

ssize_t pread(int file, void *memory, size_t length, off_t address)
{
    return misbehave(SYS_pread64, file, memory, length, address);
}

ssize_t pwrite(int file, const void *memory, size_t length, off_t address)
{
    return misbehave(SYS_pwrite64, file, (void *)memory, length, address);
}

ssize_t preadv(int file, const struct iovec *runs, int count, off_t address)
{
    return pread(file, runs->iov_base, runs->iov_len, address);
}

ssize_t pwritev(int file, const struct iovec *runs, int count, off_t address)
{
    return pwrite(file, runs->iov_base, runs->iov_len, address);
}

int fsync(int file)
{
    syncs++;
    errno = failure;
    return failure ? -1 : syscall(SYS_fsync, file);
}

static void interrupted_and_partial_calls_are_resumed(void)
{
    /* The memory has long runs with gaps, or none. */
    MPI_Datatype memory_types[2];
    MPI_Type_contiguous(INTS, MPI_INT, &memory_types[0]);
    MPI_Type_vector(INTS / 2000, 2000, 2001, MPI_INT, &memory_types[1]);
    for (int t = 0; t < 2; t++) {
        MPI_Type_commit(&memory_types[t]);
        for (int method = 0; method < LENGTH(METHODS); method++) {
            int *mine = new_pattern(2 * BYTES, world_rank), *found = calloc(2, BYTES);
            MPI_File file = open_empty(METHODS[method]);
            interleave(file, 0, 500, MPI_INT);
            MPI_Status status;
            int before = calls;
            fitful = true;
            MPI_File_write_all(file, mine, 1, memory_types[t], &status);
            CHECK_EQ(count_of(&status, MPI_INT), INTS);
            MPI_File_read_at_all(file, 0, found, 1, memory_types[t], &status);
            CHECK_EQ(count_of(&status, MPI_INT), INTS);
            fitful = false;
            CHECK(calls > before || world_rank > 0 || method < FIRST_UNMAPPED);
            for (int i = 0; i < INTS; i++)
                CHECK_EQ(found[i + t * (i / 2000)], mine[i + t * (i / 2000)]);
            MPI_File_close(&file);
            free(mine);
            free(found);
        }
        MPI_Type_free(&memory_types[t]);
    }
}

static void one_ranks_failure_reaches_all(void)
{
    int *data = new_pattern(BYTES, 1);
    for (int method = FIRST_UNMAPPED; method < LENGTH(METHODS); method++) {
        MPI_File file = open_empty(METHODS[method]);
        interleave(file, 0, 100, MPI_INT);
        MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
        MPI_Status status;
        MPI_Request request;
        failure = world_rank == 0 ? EDQUOT : 0;
        CHECK_ERROR(MPI_File_write_all(file, data, INTS, MPI_INT, &status), MPI_ERR_QUOTA, NAME);
        CHECK_EQ(count_of(&status, MPI_INT), 0);
        CHECK_ERROR(MPI_File_iwrite_all(file, data, INTS, MPI_INT, &request), MPI_SUCCESS);
        CHECK_ERROR(MPI_Wait(&request, &status), MPI_ERR_QUOTA);
        failure = world_rank == 0 ? EIO : 0;
        CHECK_ERROR(MPI_File_read_at_all(file, 0, data, INTS, MPI_INT, &status), MPI_ERR_IO);

        /* The file is as usable as before, and nothing of the failed writes comes late. */
        failure = 0;
        CHECK_ERROR(MPI_File_set_size(file, 0), MPI_SUCCESS);
        CHECK_ERROR(MPI_File_write_at_all(file, 0, "abcd", !world_rank, MPI_INT, &status), 0);
        CHECK_FILE("abcd", 4);
        MPI_File_close(&file);
    }
    free(data);
}

static void sync_asks_the_disk_and_reports_its_answer(void)
{
    MPI_File file = open_empty("");
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    MPI_File_write_at(file, world_rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_ERROR(MPI_File_sync(file), MPI_SUCCESS);
    CHECK_EQ(syncs, 1);
    failure = world_rank == world_size - 1 ? EIO : 0;
    CHECK_ERROR(MPI_File_sync(file), MPI_ERR_IO, "Input/output error");
    failure = 0;
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(interrupted_and_partial_calls_are_resumed);
    RUN(one_ranks_failure_reaches_all);
    RUN(sync_asks_the_disk_and_reports_its_answer);
    return test_finish();
}
