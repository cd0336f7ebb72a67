/* Messages and collectives with more ranks than cores. */
#include "collective_rows.h"
#include "harness.h"

#include <stdlib.h>

static const int sizes[] = {8, 200, 2 << 10, 20000, 160000, 1 << 20, 8000000};

struct ring {
    int bytes;
    void *outgoing, *incoming;
};

static void pass_on(void *state, long iterations)
{
    struct ring *ring = state;
    int next = (bench_rank + 1) % bench_ranks;
    int previous = (bench_rank + bench_ranks - 1) % bench_ranks;
    for (long i = 0; i < iterations; i++)
        MPI_Sendrecv(ring->outgoing, ring->bytes, MPI_BYTE, next, 0, ring->incoming, ring->bytes,
                     MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void ring_row(int bytes)
{
    if (!bench_row("ring exchange", "%s", bench_size_name(bytes)))
        return;
    struct ring ring = {bytes, bench_allocate(bytes), bench_allocate(bytes)};
    bench_fill(ring.outgoing, bytes, (bench_rank + 1) % bench_ranks);
    double seconds = bench_time(pass_on, &ring);
    bench_check(bench_holds(ring.incoming, bytes, bench_rank), "the last message");
    bench_report(seconds);
    free(ring.outgoing);
    free(ring.incoming);
}

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    for (size_t size = 0; size < LENGTH(sizes); size++)
        ring_row(sizes[size]);
    collective_rows(sizes, LENGTH(sizes), 64000000);
    communicator_rows();
    bench_finalize();
}
