/* Values at the edge of their type, reduced between ranks. Collectives and accumulates have kernels
 * and atomics that MPI_Reduce_local does not use. */
#include "rma/rma.h"

enum { MOST = 130, WIDEST = sizeof(uint64_t), BYTES = MOST * WIDEST };

static struct window window;

/* An integer of any width is the first bytes of a wider one, on a little-endian machine. */
static void fill(char *elements, int width, uint64_t even, uint64_t odd)
{
    for (int i = 0; i < MOST; i++)
        memcpy(elements + i * width, i % 2 ? &odd : &even, width);
}

/* `a op b` and `b op a` both give `result`. */
static void check_reduces(MPI_Datatype type, uint64_t a, MPI_Op op, uint64_t b, uint64_t result)
{
    _Alignas(WIDEST) char mine[BYTES], reduced[BYTES], expected[BYTES];
    int width, peer = 1 - world_rank;
    MPI_Type_size(type, &width);
    fill(mine, width, world_rank ? a : b, world_rank ? b : a);
    fill(expected, width, result, result);
    for (int count = 1; count <= MOST; count++) {
        memset(reduced, 0x55, BYTES);
        MPI_Allreduce(mine, reduced, count, type, op, WORLD);
        CHECK(memcmp(reduced, expected, count * width) == 0);

        memcpy(window.memory, mine, BYTES);
        MPI_Win_fence(0, window.win);
        MPI_Accumulate(mine, count, type, peer, at(window, peer, 0), count, type, op, window.win);
        MPI_Win_fence(0, window.win);
        CHECK(memcmp(window.memory, expected, count * width) == 0);
    }
}

static void unsigned_extremes_are_not_negative(void)
{
    const MPI_Datatype types[] = {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT,     MPI_UNSIGNED,
                                  MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T,
                                  MPI_UINT16_T,      MPI_UINT32_T,           MPI_UINT64_T};
    for (int i = 0; i < LENGTH(types); i++) {
        check_reduces(types[i], 0, MPI_MIN, UINT64_MAX, 0);
        check_reduces(types[i], 0, MPI_MAX, UINT64_MAX, UINT64_MAX);
    }
}

static void sums_wrap_and_never_saturate(void)
{
    check_reduces(MPI_SHORT, 16384, MPI_SUM, 16384, -32768);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(world_size, 2);
    window = open_window(ALLOCATED, BYTES);
    RUN(unsigned_extremes_are_not_negative);
    RUN(sums_wrap_and_never_saturate);
    close_window(window);
    return test_finish();
}
