/* A random collective, which may stay pending while messages flow. */
#ifndef COLLECTIVES_H
#define COLLECTIVES_H

#include "plan.h"

struct collective {
    enum { BCAST, REDUCE, ALLREDUCE, SCAN, GATHER, ALLGATHER, SCATTER, ALLTOALL, KINDS } kind;
    struct team team;
    int root, count;
    unsigned salt, *in, *out;
    MPI_Request request;
};

static inline unsigned operand(const struct collective *it, int rank, int index)
{
    return (it->salt + index) * (2654435761u + 2 * rank);
}

static inline struct collective start_collective(const struct team *team, uint64_t *plan)
{
    struct collective it = {below(plan, KINDS), *team, .request = MPI_REQUEST_NULL};
    it.root = below(plan, team->size);
    it.count = length_near_a_threshold(plan, below(plan, 8) ? 12 : LONGEST_SHIFT - 4);
    it.salt = next_random(plan);
    int total = it.count * (it.kind >= SCATTER ? team->size : 1), blocks = below(plan, 2);
    it.in = malloc(total * sizeof *it.in + 1);
    it.out = malloc(it.count * team->size * sizeof *it.out + 1);
    for (int i = 0; i < total; i++)
        it.in[i] = operand(&it, team->rank, i);
    if (it.kind == BCAST && team->rank == it.root)
        memcpy(it.out, it.in, it.count * sizeof *it.in);

#define CALL(blocking, nonblocking, ...) \
    (blocks ? blocking(__VA_ARGS__, team->comm) : nonblocking(__VA_ARGS__, team->comm, &it.request))
#define SUM it.in, it.out, it.count, MPI_UNSIGNED, MPI_SUM
#define BLOCKS it.in, it.count, MPI_UNSIGNED, it.out, it.count, MPI_UNSIGNED
    switch (it.kind) {
    case BCAST: CALL(MPI_Bcast, MPI_Ibcast, it.out, it.count, MPI_UNSIGNED, it.root); break;
    case REDUCE: CALL(MPI_Reduce, MPI_Ireduce, SUM, it.root); break;
    case ALLREDUCE: CALL(MPI_Allreduce, MPI_Iallreduce, SUM); break;
    case SCAN: CALL(MPI_Scan, MPI_Iscan, SUM); break;
    case GATHER: CALL(MPI_Gather, MPI_Igather, BLOCKS, it.root); break;
    case ALLGATHER: CALL(MPI_Allgather, MPI_Iallgather, BLOCKS); break;
    case SCATTER: CALL(MPI_Scatter, MPI_Iscatter, BLOCKS, it.root); break;
    default: CALL(MPI_Alltoall, MPI_Ialltoall, BLOCKS);
    }
#undef CALL
#undef SUM
#undef BLOCKS
    return it;
}

static inline unsigned expected_result(const struct collective *it, int block, int index)
{
    int me = it->team.rank, mine = me * it->count + index;
    unsigned sum = 0;
    switch (it->kind) {
    case BCAST: return operand(it, it->root, index);
    case SCATTER: return operand(it, it->root, mine);
    case ALLTOALL: return operand(it, block, mine);
    case GATHER:
    case ALLGATHER: return operand(it, block, index);
    default:
        for (int rank = 0; rank < (it->kind == SCAN ? me + 1 : it->team.size); rank++)
            sum += operand(it, rank, index);
        return sum;
    }
}

static inline void finish_collective(struct collective *it)
{
    MPI_Wait(&it->request, MPI_STATUS_IGNORE);
    int blocks = it->kind >= GATHER && it->kind != SCATTER ? it->team.size : 1;
    if ((it->kind == REDUCE || it->kind == GATHER) && it->team.rank != it->root)
        blocks = 0;
    for (int block = 0; block < blocks; block++)
        for (int i = 0; i < it->count; i++)
            CHECK_EQ(it->out[block * it->count + i], expected_result(it, block, i));
    free(it->in);
    free(it->out);
}

#endif
