/* `ring STEPS [NAME]` passes messages round a communicator of that name. A step makes 6 events on
 * each rank. Each rank then says how much its memory grew, in KiB. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static long peak_memory(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(int argc, char **argv)
{
    int rank, size;
    char out[64] = {0}, in[64];
    MPI_Comm ring;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &ring);
    MPI_Comm_set_name(ring, argc > 2 ? argv[2] : "ring");
    MPI_Comm_rank(ring, &rank);
    long before = peak_memory();
    for (long step = 0; step < atol(argv[1]); step++) {
        MPI_Comm_size(ring, &size);
        MPI_Sendrecv(out, 8 * (rank + 1), MPI_BYTE, (rank + 1) % size, 0, in, sizeof(in), MPI_BYTE,
                     MPI_ANY_SOURCE, 0, ring, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    printf("grew %ld\n", peak_memory() - before);
    return EXIT_SUCCESS;
}
