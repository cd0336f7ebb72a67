/* Random choices that ranks make alike, each from its own copy of a seed. */
#ifndef PLAN_H
#define PLAN_H

#include "check.h"

enum { LONGEST_SHIFT = AMOUNT(21, 18), LONGEST = (1 << LONGEST_SHIFT) + 64 };

struct team {
    MPI_Comm comm;
    int rank, size;
};

static inline int below(uint64_t *plan, int limit)
{
    return (uint64_t)next_random(plan) * limit >> 32;
}

/* The seed of another sequence, which differs for each `name`. */
static inline uint64_t fork_seed(uint64_t *plan, uint64_t name)
{
    uint64_t seed = (uint64_t)next_random(plan) << 32;
    seed |= next_random(plan);
    return seed + name * 0x9e3779b97f4a7c15u;
}

/* Protocols change at a power of two, or at one less the size of some header. */
static inline int length_near_a_threshold(uint64_t *plan, int longest_shift)
{
    int power = 1 << below(plan, longest_shift + 1), length;
    switch (below(plan, 3)) {
    case 0:
        length = power - 1 + below(plan, 3);
        break;
    case 1:
        length = power - below(plan, 65);
        break;
    default:
        length = below(plan, power);
    }
    return length < 0 ? 0 : length;
}

#endif
