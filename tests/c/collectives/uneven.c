/* All-to-alls whose blocks take every way at once: none, a note, a message and a single copy. */
#include "check.h"

enum { ROUNDS = AMOUNT(40, 4), LONGEST = 300001, MOST_RANKS = 8 };

static int length(int from, int to, int round)
{
    static const int lengths[] = {0, 0, 9, 3000, 20001, 70001, LONGEST};
    unsigned seed = (round * MOST_RANKS + from) * MOST_RANKS + to;
    return lengths[rand_r(&seed) % LENGTH(lengths)];
}

/* Programs give more room than is needed, though the standard forbids it. */
static int room(int from, int to, int round)
{
    int needed = length(from, to, round);
    return needed > 0 && round % 2 ? LONGEST : needed;
}

static void blocks_of_all_lengths(void)
{
    static char out[MOST_RANKS][LONGEST], in[MOST_RANKS][LONGEST];
    int sent[MOST_RANKS], rooms[MOST_RANKS], starts[MOST_RANKS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int rank = 0; rank < world_size; rank++) {
            sent[rank] = length(world_rank, rank, round);
            rooms[rank] = room(rank, world_rank, round);
            starts[rank] = rank * LONGEST;
            fill_pattern(out[rank], sent[rank], round + MOST_RANKS * world_rank + rank);
        }
        MPI_Alltoallv(out, sent, starts, MPI_BYTE, in, rooms, starts, MPI_BYTE, MPI_COMM_WORLD);
        for (int rank = 0; rank < world_size; rank++)
            CHECK_PATTERN(in[rank], length(rank, world_rank, round), round + MOST_RANKS * rank + world_rank);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK(world_size <= MOST_RANKS);
    RUN(blocks_of_all_lengths);
    return test_finish();
}
