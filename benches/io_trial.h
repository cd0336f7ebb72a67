/* A file that all ranks write or read in interleaved blocks, for the io groups.
 *
 * The file is in the current folder and is never synchronised, so a row times the library and the
 * kernel's cache, not the disk. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

#define FILE_NAME "io-bench.data"

static const int contiguous_sizes[] = {4096, 64000, 1000000, 16000000};

struct trial {
    MPI_File file;
    int descriptor;
    /* Of this rank, in bytes. */
    int block, length;
    char *memory;
};

struct operation {
    const char *name;
    void (*run)(void *trial, long iterations);
    bool writes;
};

/* Where a byte of this rank's data lies in the file. */
static off_t address_of(const struct trial *t, int position)
{
    return ((off_t)(position / t->block) * bench_ranks + bench_rank) * t->block + position % t->block;
}

static void set_view(struct trial *t)
{
    MPI_Datatype blocks = MPI_BYTE;
    if (t->block < t->length) {
        MPI_Type_vector(t->length / t->block, t->block, t->block * bench_ranks, MPI_BYTE, &blocks);
        MPI_Type_commit(&blocks);
    }
    MPI_File_set_view(t->file, address_of(t, 0), MPI_BYTE, blocks, "native", MPI_INFO_NULL);
    if (blocks != MPI_BYTE)
        MPI_Type_free(&blocks);
}

/* Looks at the file without MPI. */
static void check_file(const struct trial *t)
{
    size_t size = (size_t)t->length * bench_ranks;
    char *whole = bench_allocate(size);
    bench_check(pread(t->descriptor, whole, size + 1, 0) == (ssize_t)size, "the file's size");
    for (int position = 0; position < t->length; position += t->block)
        bench_check(memcmp(whole + address_of(t, position), t->memory + position, t->block) == 0,
                    "the file's contents");
    free(whole);
}

static void run_trial(const struct operation *operation, int block, int length)
{
    if (!bench_row(operation->name, "%s", bench_size_name(block)))
        return;
    struct trial t = {.block = block, .length = length, .memory = bench_allocate(length)};
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    bench_check(!MPI_File_open(MPI_COMM_WORLD, FILE_NAME, mode, MPI_INFO_NULL, &t.file), "opening");
    MPI_File_set_errhandler(t.file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_size(t.file, 0);
    t.descriptor = open(FILE_NAME, O_RDWR);
    set_view(&t);

    /* The file starts with other data than a write puts there. */
    bench_fill(t.memory, length, bench_rank);
    MPI_File_write_at_all(t.file, 0, t.memory, length, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    bench_fill(t.memory, length, bench_ranks + bench_rank);
    double seconds = bench_time(operation->run, &t);

    check_file(&t);
    uint64_t stamp = operation->writes ? bench_ranks + bench_rank : bench_rank;
    bench_check(bench_holds(t.memory, length, stamp), "the data in memory");
    bench_report(seconds);
    close(t.descriptor);
    MPI_File_close(&t.file);
    /* Some libraries delete the file after other ranks have left the call. */
    MPI_Barrier(MPI_COMM_WORLD);
    free(t.memory);
}
