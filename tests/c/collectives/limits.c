/* Broadcasts that are very long, and very many. */
#include "check.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* An odd number of pages, so that data that lands a power of two away shows. */
enum { TILE_INTS = 257 * 1024, TILE_BYTES = TILE_INTS * sizeof(int) };

/* A buffer in which every `stride`th tile, and the last, is memory of its own. All other tiles are
 * one and the same memory, which spares the time and space that gigabytes would take. */
static int *map_tiles(size_t tiles, size_t stride)
{
    char *start = mmap(NULL, tiles * TILE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int shared = memfd_create("tile", 0);
    CHECK(start != MAP_FAILED && shared >= 0 && ftruncate(shared, TILE_BYTES) == 0);
    madvise(start, tiles * TILE_BYTES, MADV_HUGEPAGE);
    for (size_t tile = 0; tile < tiles - 1; tile++)
        if (tile % stride != 0)
            CHECK(mmap(start + tile * TILE_BYTES, TILE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED | MAP_POPULATE, shared, 0) != MAP_FAILED);
    close(shared);
    return (int *)start;
}

static void broadcast_gibibytes(size_t receivers_stride)
{
    size_t tiles = (1 << 30) / TILE_INTS + 1;
    size_t stride = world_rank == 0 ? tiles : receivers_stride;
    int *data = map_tiles(tiles, stride);
    static int pattern[TILE_INTS];

    for (size_t count = 1 << 29; count <= 1 << 30; count *= 2) {
        fill_pattern(pattern, sizeof pattern, count);
        if (world_rank == 0) {
            size_t distinct_tiles[] = {0, 1, tiles - 1};
            for (int i = 0; i < LENGTH(distinct_tiles); i++)
                memcpy(data + distinct_tiles[i] * TILE_INTS, pattern, TILE_BYTES);
        }
        MPI_Bcast(data, count, MPI_INT, 0, MPI_COMM_WORLD);
        for (size_t tile = 0; tile * TILE_INTS < count; tile++) {
            size_t left = count - tile * TILE_INTS, length = left < TILE_INTS ? left : TILE_INTS;
            if (tile % stride == 0 || left <= TILE_INTS)
                CHECK(memcmp(data + tile * TILE_INTS, pattern, length * sizeof(int)) == 0);
        }
    }
    munmap(data, tiles * TILE_BYTES);
}

static void counts_past_int(void)
{
    const MPI_Count bytes = (1LL << 31) + 12345;
    size_t tiles = bytes / TILE_BYTES + 1, tail = bytes % TILE_BYTES;
    char *input = (char *)map_tiles(tiles, tiles), *output = (char *)map_tiles(tiles, tiles);
    char *last_input = input + bytes - tail, *last_output = output + bytes - tail;
    memset(last_input, 1 << world_rank, tail + 1);
    MPI_Reduce_c(input, output, bytes, MPI_BYTE, MPI_BOR, 0, MPI_COMM_WORLD);
    MPI_Bcast_c(output, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    for (size_t at = 0; at < tail; at++)
        CHECK_EQ(last_output[at], (1 << world_size) - 1);
    CHECK(output[0] == 0 && last_output[tail] == 0);
    munmap(input, tiles * TILE_BYTES);
    munmap(output, tiles * TILE_BYTES);
}

static void every_element_of_gibibytes(void)
{
    broadcast_gibibytes(1);
}

static void samples_of_gibibytes(void)
{
    broadcast_gibibytes(64);
}

static void million_broadcasts_with_a_late_rank(void)
{
    enum { BROADCASTS = 1000000, INTS = 256 };
    /* Setting up must not be what holds the root back. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == world_size - 1)
        sleep(2);
    int data[INTS] = {0};
    for (int number = 0; number < BROADCASTS; number++) {
        if (world_rank == 0)
            data[0] = data[INTS - 1] = number;
        MPI_Bcast(data, INTS, MPI_INT, 0, MPI_COMM_WORLD);
        CHECK(data[0] == number && data[INTS - 1] == number);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    CHECK_BELOW(usage.ru_maxrss, 64 << 10);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(million_broadcasts_with_a_late_rank);
    RUN(counts_past_int);
    RUN(samples_of_gibibytes);
    RUN(every_element_of_gibibytes);
    return test_finish();
}
