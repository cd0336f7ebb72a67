/* Each rank has one block of the file. */
#include "io_calls.h"

static const struct operation operations[] = {
    {"independent write", write_alone, true},
    {"independent read", read_alone, false},
    {"collective write", write_together, true},
    {"collective read", read_together, false},
};

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    for (size_t o = 0; o < LENGTH(operations); o++)
        for (size_t s = 0; s < LENGTH(contiguous_sizes); s++)
            run_trial(&operations[o], contiguous_sizes[s], contiguous_sizes[s]);
    bench_finalize();
}
