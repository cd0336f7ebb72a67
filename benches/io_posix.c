/* The independent rows of io_contiguous.c, done by plain system calls. */
#include "io_trial.h"

static void plain_write(void *trial, long iterations)
{
    struct trial *t = trial;
    off_t address = address_of(t, 0);
    for (long i = 0; i < iterations; i++)
        bench_check(pwrite(t->descriptor, t->memory, t->length, address) == t->length, "pwrite");
}

static void plain_read(void *trial, long iterations)
{
    struct trial *t = trial;
    off_t address = address_of(t, 0);
    for (long i = 0; i < iterations; i++)
        bench_check(pread(t->descriptor, t->memory, t->length, address) == t->length, "pread");
}

static const struct operation operations[] = {
    {"independent write", plain_write, true},
    {"independent read", plain_read, false},
};

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    for (size_t o = 0; o < LENGTH(operations); o++)
        for (size_t s = 0; s < LENGTH(contiguous_sizes); s++)
            run_trial(&operations[o], contiguous_sizes[s], contiguous_sizes[s]);
    bench_finalize();
}
