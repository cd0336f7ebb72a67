/* Views in which the ranks' blocks alternate. A row's size is that of a block. */
#include "io_calls.h"

/* As a checkpoint does, these write pages that the file does not have yet. */
static void create_together(void *trial, long iterations)
{
    for (long i = 0; i < iterations; i++) {
        MPI_File_set_size(((struct trial *)trial)->file, 0);
        write_together(trial, 1);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void create_alone(void *trial, long iterations)
{
    for (long i = 0; i < iterations; i++) {
        MPI_File_set_size(((struct trial *)trial)->file, 0);
        MPI_Barrier(MPI_COMM_WORLD);
        write_alone(trial, 1);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static const struct operation operations[] = {
    {"collective overwrite", write_together, true},
    {"collective write of a new file", create_together, true},
    {"collective read", read_together, false},
    {"independent overwrite", write_alone, true},
    {"independent write of a new file", create_alone, true},
    {"independent read", read_alone, false},
};

static const struct {
    int block, blocks;
} shapes[] = {{8, 100000}, {64, 12500}, {1000, 800}, {4096, 500}, {64000, 32}, {1000000, 4}};

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    for (size_t o = 0; o < LENGTH(operations); o++)
        for (size_t s = 0; s < LENGTH(shapes); s++)
            run_trial(&operations[o], shapes[s].block, shapes[s].block * shapes[s].blocks);
    bench_finalize();
}
