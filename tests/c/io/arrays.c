/* Whole jobs as programs write them: distributed arrays, huge files, and overlap. */
#include "files.h"

static void cartesian_subarrays_200_times(void)
{
    enum { ROWS = 30, COLUMNS = 60 };
    int dims[2] = {0, 0}, coords[2], rank;
    MPI_Dims_create(world_size, 2, dims);
    /* Cuts the rows, which lie contiguous in the file, into the larger number of parts. */
    int grid[2] = {dims[1], dims[0]};
    MPI_Comm comm;
    MPI_Cart_create(MPI_COMM_WORLD, 2, grid, (int[]){0, 0}, 1, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Cart_coords(comm, rank, 2, coords);
    int part[2] = {ROWS / grid[0], COLUMNS / grid[1]};
    int first[2] = {coords[0] * part[0], coords[1] * part[1]};
    MPI_Datatype subarray;
    MPI_Type_create_subarray(2, (int[]){ROWS, COLUMNS}, part, first, MPI_ORDER_C, MPI_INT, &subarray);
    MPI_Type_commit(&subarray);

    for (int round = 0; round < 200; round++) {
        int whole[ROWS][COLUMNS], mine[ROWS * COLUMNS], count = 0;
        fill_pattern(whole, sizeof whole, round);
        for (int row = 0; row < part[0]; row++)
            for (int column = 0; column < part[1]; column++)
                mine[count++] = whole[first[0] + row][first[1] + column];
        /* Every other round makes a new file. */
        if (round % 2 == 0 && rank == 0)
            unlink(NAME);
        MPI_File file;
        CHECK(!MPI_File_open(comm, NAME, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
        CHECK(!MPI_File_set_view(file, 0, MPI_INT, subarray, "native", MPI_INFO_NULL));
        CHECK(!MPI_File_write_all(file, mine, count, MPI_INT, MPI_STATUS_IGNORE));
        CHECK(!MPI_File_close(&file));
        CHECK_FILE(whole, sizeof whole);
    }
    MPI_Type_free(&subarray);
    MPI_Comm_free(&comm);
}

/* Clusters of blocks that straddle 4 GiB and 8 GiB, in a file that is otherwise a hole. */
static void a_sparse_file_beyond_4_gib(void)
{
    enum { BLOCKS = 1000 };
    const MPI_Offset GIB_4 = 1LL << 32, start = GIB_4 - 4000;
    MPI_Datatype cluster, filetype;
    MPI_Type_vector(BLOCKS, 1, world_size, MPI_INT64_T, &cluster);
    MPI_Type_create_resized(cluster, 0, GIB_4, &filetype);
    MPI_Type_commit(&filetype);
    for (int method = 0; method < LENGTH(METHODS); method++) {
        MPI_File file = open_empty(METHODS[method]);
        MPI_Offset mine = start + 8 * world_rank, last;
        MPI_File_set_view(file, mine, MPI_INT64_T, filetype, "native", MPI_INFO_NULL);
        int64_t addresses[2 * BLOCKS], found[2 * BLOCKS + 1];
        for (int i = 0; i < 2 * BLOCKS; i++)
            addresses[i] = mine + i / BLOCKS * GIB_4 + i % BLOCKS * 8 * world_size;
        MPI_File_write_all(file, addresses, 2 * BLOCKS, MPI_INT64_T, MPI_STATUS_IGNORE);
        CHECK_EQ(size_of(file), start + GIB_4 + BLOCKS * 8 * world_size);
        MPI_File_get_byte_offset(file, 2 * BLOCKS - 1, &last);
        CHECK_EQ(last, addresses[2 * BLOCKS - 1]);

        MPI_Status status;
        MPI_File_read_at_all(file, 0, found, LENGTH(found), MPI_INT64_T, &status);
        CHECK_EQ(count_of(&status, MPI_INT64_T), 2 * BLOCKS);
        CHECK(memcmp(found, addresses, sizeof addresses) == 0);
        MPI_File_close(&file);

        struct stat about;
        int descriptor = open(NAME, O_RDONLY);
        for (int i = 0; i < 2 * BLOCKS; i += 37) {
            CHECK_EQ(pread(descriptor, found, 8, addresses[i]), 8);
            CHECK_EQ(found[0], addresses[i]);
        }
        CHECK(fstat(descriptor, &about) == 0 && close(descriptor) == 0);
        CHECK_BELOW(about.st_blocks * 512, 16 << 20);
    }
    MPI_Type_free(&filetype);
    MPI_Type_free(&cluster);
}

/* The view has 2^40 blocks, which no list could hold. */
static void a_view_is_never_flattened(void)
{
    MPI_Datatype row, plane;
    MPI_Type_vector(1 << 20, 1, 2, MPI_BYTE, &row);
    MPI_Type_create_hvector(1 << 20, 1, 3 << 20, row, &plane);
    MPI_Type_commit(&plane);
    MPI_File file = open_empty("");
    MPI_File_set_view(file, 0, MPI_BYTE, plane, "native", MPI_INFO_NULL);
    MPI_Offset address;
    MPI_File_get_byte_offset(file, (1LL << 40) - 1, &address);
    CHECK_EQ(address, ((1LL << 20) - 1) * ((3 << 20) + 2));
    MPI_File_write_at_all(file, 0, "abc", world_rank == 0 ? 3 : 0, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK_FILE("a\0b\0c", 5);
    MPI_File_close(&file);
    MPI_Type_free(&plane);
    MPI_Type_free(&row);
}

/* Two ranks write the same four bytes of eight, so a count alone would take the range for full. */
static void overlapping_writers_leave_holes_alone(void)
{
    put_file("........", 8);
    MPI_File file = open_named(NAME, MPI_MODE_WRONLY, "romio_cb_write=enable");
    MPI_Datatype pairs;
    MPI_Type_vector(2, 2, 6, MPI_CHAR, &pairs);
    MPI_Type_commit(&pairs);
    MPI_File_set_view(file, 0, MPI_CHAR, pairs, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, "abcd", world_rank < 2 ? 4 : 0, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_FILE("ab....cd", 8);
    MPI_File_close(&file);
    MPI_Type_free(&pairs);
}

/* All ranks write the same blocks while they read them. A read must see one writer's bytes. */
static void atomic_accesses_are_never_mixed(void)
{
    enum { BYTES = 3000 };
    MPI_Datatype spaced;
    MPI_Type_vector(BYTES / 10, 10, 25, MPI_BYTE, &spaced);
    MPI_Type_commit(&spaced);
    for (int method = 0; method < LENGTH(METHODS); method++) {
        MPI_File file = open_empty(METHODS[method]);
        MPI_File_set_view(file, 0, MPI_BYTE, spaced, "native", MPI_INFO_NULL);
        int atomic;
        MPI_File_set_atomicity(file, 1);
        MPI_File_get_atomicity(file, &atomic);
        CHECK(atomic);
        for (int round = 0; round < 40; round++) {
            char mine[BYTES], found[BYTES];
            memset(mine, 1 + world_rank + round * world_size, BYTES);
            MPI_Request request;
            if (round % 2)
                MPI_File_iwrite_at_all(file, 0, mine, BYTES, MPI_BYTE, &request);
            else
                MPI_File_iwrite_at(file, 0, mine, BYTES, MPI_BYTE, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_File_read_at(file, 0, found, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
            CHECK(memcmp(found, found + 1, BYTES - 1) == 0);
        }
        MPI_File_close(&file);
    }
    MPI_Type_free(&spaced);
}

/* No rank makes an MPI call until the whole file is there. */
static void nonblocking_writes_go_on_without_the_program(void)
{
    enum { INTS = 100000 };
    int *mine = new_pattern(INTS * sizeof(int), world_rank), *found = malloc(INTS * sizeof(int));
    for (int collective = 0; collective < 2; collective++) {
        MPI_File file = open_empty("romio_cb_write=enable");
        interleave(file, 0, 4, MPI_INT);
        MPI_Request request;
        (collective ? MPI_File_iwrite_all : MPI_File_iwrite)(file, mine, INTS, MPI_INT, &request);
        struct stat about;
        while (stat(NAME, &about) == 0 && about.st_size < (off_t)sizeof(int) * INTS * world_size)
            usleep(1000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, found, INTS, MPI_INT, MPI_STATUS_IGNORE);
        CHECK_PATTERN(found, INTS * sizeof(int), world_rank);
        MPI_File_close(&file);
    }
    free(mine);
    free(found);
}

static void closing_completes_freed_requests(void)
{
    enum { BYTES = 1 << 20 };
    char *whole = new_pattern(BYTES * world_size, 1);
    MPI_File file = open_empty("");
    MPI_Request request;
    int start = world_rank * BYTES;
    MPI_File_iwrite_at(file, start, whole + start, BYTES, MPI_BYTE, &request);
    MPI_Request_free(&request);
    MPI_File_close(&file);
    CHECK_FILE(whole, BYTES * world_size);
    free(whole);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(cartesian_subarrays_200_times);
    RUN(a_sparse_file_beyond_4_gib);
    RUN(a_view_is_never_flattened);
    RUN(overlapping_writers_leave_holes_alone);
    RUN(atomic_accesses_are_never_mixed);
    RUN(nonblocking_writes_go_on_without_the_program);
    RUN(closing_completes_freed_requests);
    return test_finish();
}
