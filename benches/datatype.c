/* Derived datatypes: packing, unpacking, sending, and making a type for a single use. */
#include "datatype_trial.h"

/* A ping-pong with the datatype on both sides. The time reported is one way. */
static void send(void *trial, long iterations)
{
    struct trial *t = trial;
    int count = t->problem.count, peer = 1 - bench_rank;
    for (long turn = 0; turn < 2 * iterations; turn++) {
        if (turn % 2 == bench_rank)
            MPI_Send(t->memory, count, t->type, peer, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(t->memory, count, t->type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Create, commit, pack and free, as a code does whose lists change at every step. */
static void use_once(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; bench_rank == 0 && i < iterations; i++) {
        MPI_Datatype type = t->shape->describe(&t->problem);
        MPI_Type_commit(&type);
        pack_once(t, type);
        MPI_Type_free(&type);
    }
}

static const struct operation operations[] = {
    {"pack", pack, check_packed, false, SIZE_MAX},
    {"unpack", unpack, check_unpacked, false, SIZE_MAX},
    {"send", send, check_unpacked, true, SIZE_MAX},
    {"single use", use_once, check_packed, false, 100000},
};

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    bench_check(bench_ranks == 2, "the number of ranks, which must be 2");
    for (size_t o = 0; o < LENGTH(operations); o++)
        for (size_t s = 0; s < LENGTH(shapes); s++)
            for (size_t i = 0; i < LENGTH(sizes); i++)
                run_trial(&operations[o], &shapes[s], sizes[i]);
    bench_finalize();
}
