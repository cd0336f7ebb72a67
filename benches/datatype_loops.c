/* The pack and unpack rows of datatype.c, done by the loops that a user would write. */
#include "datatype_trial.h"

static void pack_by_hand(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; bench_rank == 0 && i < iterations; i++)
        t->shape->pack(&t->problem, t->memory, t->packed);
}

static void unpack_by_hand(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; bench_rank == 0 && i < iterations; i++)
        t->shape->unpack(&t->problem, t->memory, t->packed);
}

static const struct operation operations[] = {
    {"pack", pack_by_hand, check_packed, false, SIZE_MAX},
    {"unpack", unpack_by_hand, check_unpacked, false, SIZE_MAX},
};

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    for (size_t o = 0; o < LENGTH(operations); o++)
        for (size_t s = 0; s < LENGTH(shapes); s++)
            for (size_t i = 0; i < LENGTH(sizes); i++)
                run_trial(&operations[o], &shapes[s], sizes[i]);
    bench_finalize();
}
