/* What the tests of files share. They work in the current folder, which all ranks must see. */
#ifndef FILES_H
#define FILES_H

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

#define NAME "test.data"

/* An info object from "key=value key=value". */
static inline MPI_Info info_of(const char *hints)
{
    MPI_Info info;
    MPI_Info_create(&info);
    char key[64], value[64];
    for (int used; sscanf(hints, " %63[^=]=%63s%n", key, value, &used) == 2; hints += used)
        MPI_Info_set(info, key, value);
    return info;
}

/* Collective. Makes NAME hold exactly these bytes, without MPI-IO. */
static inline void put_file(const void *bytes, size_t length)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        unlink(NAME);
        FILE *file = fopen(NAME, "w");
        CHECK(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Collective. Fails unless NAME holds exactly these bytes. */
#define CHECK_FILE(expected, length) check_file(expected, length, __FILE__, __LINE__)

static inline void check_file(const void *expected, size_t length, const char *source, int line)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        unsigned char *found = malloc(length + 1);
        FILE *file = fopen(NAME, "r");
        CHECK(found && file);
        check_equal(fread(found, 1, length + 1, file), length, "the file's size", source, line);
        const unsigned char *wanted = expected;
        if (memcmp(found, wanted, length) != 0) {
            size_t at = 0;
            while (found[at] == wanted[at])
                at++;
            test_fail(source, line, "byte %zu is %d, not %d", at, found[at], wanted[at]);
        }
        fclose(file);
        free(found);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Opens a file on all ranks. Errors on it are fatal. */
static inline MPI_File open_named(const char *name, int mode, const char *hints)
{
    MPI_File file;
    MPI_Info info = info_of(hints);
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, name, mode, info, &file), MPI_SUCCESS);
    MPI_Info_free(&info);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static inline MPI_File open_empty(const char *hints)
{
    put_file("", 0);
    return open_named(NAME, MPI_MODE_RDWR, hints);
}

/* Gives each rank in turn `block` elements of the file, from byte `start` on. */
static inline void interleave(MPI_File file, MPI_Offset start, int block, MPI_Datatype element)
{
    int size;
    MPI_Type_size(element, &size);
    MPI_Aint bytes = (MPI_Aint)block * size;
    MPI_Datatype one, spaced;
    MPI_Type_contiguous(block, element, &one);
    MPI_Type_create_resized(one, 0, bytes * world_size, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, start + bytes * world_rank, element, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&one);
    MPI_Type_free(&spaced);
}

static inline int count_of(MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline MPI_Offset size_of(MPI_File file)
{
    MPI_Offset size;
    MPI_File_get_size(file, &size);
    return size;
}

/* Hints that lead to each way of moving a view with gaps. */
static const char *const METHODS[] = {
    "",
    "collective_buffering=false",
    "weft_mmap=disable collective_buffering=false romio_ds_read=disable",
    "weft_mmap=disable collective_buffering=false romio_ds_write=enable",
    "weft_mmap=disable romio_cb_read=enable romio_cb_write=enable cb_nodes=2",
};

#endif
