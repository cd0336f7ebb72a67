/* A shape at one size, ready to time, with the user's loop as the judge of the data. */
#ifndef DATATYPE_TRIAL_H
#define DATATYPE_TRIAL_H

#include "datatype_shapes.h"

static const size_t sizes[] = {100, 4000, 100000, 4000000, 100000000};

struct trial {
    const struct shape *shape;
    struct problem problem;
    MPI_Datatype type;
    void *memory, *packed;
};

/* Something to time, and the check of what it leaves behind. */
struct operation {
    const char *name;
    void (*run)(void *trial, long iterations);
    void (*check)(struct trial *);
    /* Otherwise rank 0 works alone, with the memory bus to itself. */
    bool on_both_ranks;
    size_t most_bytes;
};

enum { MEMORY_STAMP = 1, PACKED_STAMP = 2 };

static inline void pack_once(struct trial *t, MPI_Datatype type)
{
    int position = 0;
    MPI_Pack(t->memory, t->problem.count, type, t->packed, t->problem.packed_bytes, &position,
             MPI_COMM_SELF);
}

static inline void pack(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; bench_rank == 0 && i < iterations; i++)
        pack_once(t, t->type);
}

static inline void unpack(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; bench_rank == 0 && i < iterations; i++) {
        int position = 0;
        MPI_Unpack(t->packed, t->problem.packed_bytes, &position, t->memory, t->problem.count,
                   t->type, MPI_COMM_SELF);
    }
}

static inline void check_packed(struct trial *t)
{
    void *expected = bench_allocate(t->problem.packed_bytes);
    t->shape->pack(&t->problem, t->memory, expected);
    bench_check(memcmp(t->packed, expected, t->problem.packed_bytes) == 0, "the packed data");
    free(expected);
}

/* The memory has rank 0's packed data, and its gaps are as they were. */
static inline void check_unpacked(struct trial *t)
{
    void *expected = bench_allocate(t->problem.memory_bytes);
    bench_fill(expected, t->problem.memory_bytes, MEMORY_STAMP);
    t->shape->unpack(&t->problem, expected, t->packed);
    bench_check(memcmp(t->memory, expected, t->problem.memory_bytes) == 0, "the unpacked data");
    free(expected);
}

static inline void run_trial(const struct operation *operation, const struct shape *shape,
                             size_t bytes)
{
    if (bytes > shape->most_bytes || bytes > operation->most_bytes ||
        !bench_row(operation->name, "%s %s", shape->name, bench_size_name(bytes)))
        return;
    struct trial t = {.shape = shape};
    bool takes_part = bench_rank == 0 || operation->on_both_ranks;
    if (takes_part) {
        t.problem = shape->plan(bytes);
        t.type = shape->describe(&t.problem);
        MPI_Type_commit(&t.type);
        t.memory = bench_allocate(t.problem.memory_bytes);
        t.packed = bench_allocate(t.problem.packed_bytes);
        bench_fill(t.memory, t.problem.memory_bytes, MEMORY_STAMP);
        bench_fill(t.packed, t.problem.packed_bytes, PACKED_STAMP);
        /* What is sent must differ from what the receiver starts with. */
        if (operation->on_both_ranks && bench_rank == 0)
            shape->unpack(&t.problem, t.memory, t.packed);
    }
    double seconds = bench_time(operation->run, &t);
    if (takes_part) {
        operation->check(&t);
        MPI_Type_free(&t.type);
    }
    bench_report(operation->on_both_ranks ? seconds / 2 : seconds);
    free(t.memory);
    free(t.packed);
    free(t.problem.index);
    free(t.problem.length);
}

#endif
