/* Accumulates and atomics (12.3.4), with their atomicity and order (12.7.1, 12.7.2). */
#include "rma.h"

static void the_origin_type_selects_the_element(void)
{
    int source[] = {10, 20, 30};
    MPI_Aint address;
    MPI_Datatype second, absolute;
    MPI_Get_address(&source[2], &address);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){4}, MPI_INT, &second);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &absolute);
    MPI_Type_commit(&second);
    MPI_Type_commit(&absolute);
    FOR_EACH_WINDOW(window, 2 * sizeof(int)) {
        int rank = right_rank(), *memory = window.memory;
        MPI_Win_fence(0, window.win);
        MPI_Accumulate(source, 1, second, rank, at(window, rank, 0), 1, MPI_INT, MPI_SUM,
                       window.win);
        MPI_Accumulate(MPI_BOTTOM, 1, absolute, rank, at(window, rank, 0), 1, second, MPI_SUM,
                       window.win);
        MPI_Win_fence(0, window.win);
        CHECK(memory[0] == 20 && memory[1] == 30);
    }
}

enum swap_call { GET_ACCUMULATE, RGET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, SWAP_CALLS };

/* Sets the first int of rank 0 to `value`, and returns what it was. */
static int swap(struct window window, enum swap_call call, int value)
{
    MPI_Aint word = at(window, 0, 0);
    MPI_Request request;
    int old, expected = !value;
    if (call == GET_ACCUMULATE) {
        MPI_Get_accumulate(&value, 1, MPI_INT, &old, 1, MPI_INT, 0, word, 1, MPI_INT, MPI_REPLACE,
                           window.win);
    } else if (call == RGET_ACCUMULATE) {
        MPI_Rget_accumulate(&value, 1, MPI_INT, &old, 1, MPI_INT, 0, word, 1, MPI_INT, MPI_REPLACE,
                            window.win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        return old;
    } else if (call == FETCH_AND_OP) {
        MPI_Fetch_and_op(&value, &old, MPI_INT, 0, word, MPI_REPLACE, window.win);
    } else {
        MPI_Compare_and_swap(&value, &expected, &old, MPI_INT, 0, word, window.win);
    }
    MPI_Win_flush(0, window.win);
    return old;
}

static bool spans_nodes(void)
{
    MPI_Comm node;
    int node_size;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &node_size);
    MPI_Comm_free(&node);
    return node_size < world_size;
}

static void a_swap_lock_protects_a_counter(void)
{
    /* Across a network every attempt at the lock is a round trip. */
    const int turns = spans_nodes() ? 25 : 1000;
    for (enum swap_call call = 0; call < SWAP_CALLS; call++)
        FOR_EACH_WINDOW(window, 2 * sizeof(int)) {
            MPI_Aint counter = at(window, 0, sizeof(int));
            MPI_Win_lock_all(0, window.win);
            for (int turn = 0; turn < turns; turn++) {
                int count;
                while (swap(window, call, 1) != 0)
                    continue;
                MPI_Get(&count, 1, MPI_INT, 0, counter, 1, MPI_INT, window.win);
                MPI_Win_flush(0, window.win);
                count++;
                MPI_Put(&count, 1, MPI_INT, 0, counter, 1, MPI_INT, window.win);
                MPI_Win_flush(0, window.win);
                CHECK_EQ(swap(window, call, 0), 1);
            }
            MPI_Win_unlock_all(window.win);
            MPI_Barrier(WORLD);
            if (world_rank == 0)
                CHECK_EQ(((int *)window.memory)[1], turns * world_size);
        }
}

/* Even ranks add to single elements while odd ranks add to all, and then they change places. */
static void single_and_bulk_updates_lose_nothing(void)
{
    enum { COUNT = 8, ROUNDS = AMOUNT(20000, 500) };
    const long ones[COUNT] = {1, 1, 1, 1, 1, 1, 1, 1};
    FOR_EACH_WINDOW(window, sizeof ones) {
        for (int phase = 0; phase < 2; phase++) {
            int count = (world_rank + phase) % 2 ? COUNT : 1;
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.win);
            for (int round = 0; round < ROUNDS; round++)
                for (int i = 0; i < COUNT; i += count)
                    MPI_Accumulate(ones, count, MPI_LONG, 0, at(window, 0, i * sizeof(long)), count,
                                   MPI_LONG, MPI_SUM, window.win);
            MPI_Win_unlock(0, window.win);
            MPI_Barrier(WORLD);
        }
        for (int i = 0; i < COUNT && world_rank == 0; i++)
            CHECK_EQ(((long *)window.memory)[i], 2 * ROUNDS * world_size);
    }
}

static void accumulates_keep_their_order(void)
{
    enum { COUNT = AMOUNT(100000, 5000) };
    static double threes[COUNT], before[COUNT];
    for (int i = 0; i < COUNT; i++)
        threes[i] = 3;
    MPI_Datatype alternate = strided(COUNT / 2, 2, MPI_DOUBLE);
    FOR_EACH_WINDOW(window, sizeof threes) {
        int rank = right_rank();
        MPI_Aint all = at(window, rank, 0), last = all + sizeof threes - sizeof(double);
        double two = 2, seen, *memory = window.memory;
        MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window.win);
        MPI_Accumulate(threes, COUNT, MPI_DOUBLE, rank, all, COUNT, MPI_DOUBLE, MPI_REPLACE,
                       window.win);
        MPI_Fetch_and_op(&two, &seen, MPI_DOUBLE, rank, last, MPI_SUM, window.win);
        MPI_Accumulate(threes, COUNT / 2, MPI_DOUBLE, rank, all, 1, alternate, MPI_SUM, window.win);
        MPI_Get_accumulate(threes, COUNT, MPI_DOUBLE, before, COUNT, MPI_DOUBLE, rank, all, COUNT,
                           MPI_DOUBLE, MPI_PROD, window.win);
        MPI_Win_unlock(rank, window.win);
        MPI_Barrier(WORLD);
        CHECK(seen == 3);
        for (int i = 0; i < COUNT; i++) {
            CHECK(before[i] == (i == COUNT - 1 ? 5 : i % 2 ? 3 : 6));
            CHECK(memory[i] == 3 * before[i]);
        }
    }
    MPI_Type_free(&alternate);
}

#define CHECK_STRIDED_SUM(type, datatype, window)                                              \
    do {                                                                                       \
        type addends[] = {1, 2}, sums[] = {12, 10, 11, 10, 10}, *memory = window.memory;       \
        MPI_Datatype backwards = strided(2, -2, datatype);                                     \
        for (int i = 0; i < LENGTH(sums); i++)                                                 \
            memory[i] = 10;                                                                    \
        MPI_Win_fence(0, window.win);                                                          \
        MPI_Accumulate(addends, 2, datatype, right_rank(),                                     \
                       at(window, right_rank(), 2 * sizeof(type)), 1, backwards, MPI_SUM,      \
                       window.win);                                                            \
        MPI_Win_fence(0, window.win);                                                          \
        CHECK(memcmp(memory, sums, sizeof sums) == 0);                                         \
        MPI_Type_free(&backwards);                                                             \
    } while (0)

static void sums_into_evenly_spaced_elements(void)
{
    FOR_EACH_WINDOW(window, 5 * sizeof(double)) {
        CHECK_STRIDED_SUM(short, MPI_SHORT, window);
        CHECK_STRIDED_SUM(int, MPI_INT, window);
        CHECK_STRIDED_SUM(long, MPI_LONG, window);
        CHECK_STRIDED_SUM(float, MPI_FLOAT, window);
        CHECK_STRIDED_SUM(double, MPI_DOUBLE, window);
    }
}

static void no_op_reads_and_ignores_the_origin(void)
{
    FOR_EACH_WINDOW(window, 4 * sizeof(short)) {
        short fetched[7] = {0}, single;
        MPI_Datatype alternate = strided(4, 2, MPI_SHORT);
        MPI_Aint start = at(window, right_rank(), 0);
        memcpy(window.memory, (short[]){4, 5, 6, 7}, 4 * sizeof(short));
        MPI_Win_fence(0, window.win);
        MPI_Get_accumulate(NULL, -1, MPI_DATATYPE_NULL, fetched, 1, alternate, right_rank(), start,
                           4, MPI_SHORT, MPI_NO_OP, window.win);
        MPI_Fetch_and_op(NULL, &single, MPI_SHORT, right_rank(), start + 2, MPI_NO_OP, window.win);
        MPI_Win_fence(0, window.win);
        CHECK(memcmp(fetched, (short[]){4, 0, 5, 0, 6, 0, 7}, sizeof fetched) == 0);
        CHECK_EQ(single, 5);
        MPI_Type_free(&alternate);
    }
}

/* None of these is a word that a CPU can update in one step. */
static void pairs_wide_types_and_odd_addresses(void)
{
    enum { PAIRS = 5000, ODD = 61 };
    static struct pair {
        double value;
        int rank;
    } pairs[PAIRS];
    for (int i = 0; i < PAIRS; i++)
        pairs[i] = (struct pair){(i + world_rank) % world_size, world_rank};
    FOR_EACH_WINDOW(window, 128 + sizeof pairs) {
        long double half = 0.5;
        long one = 1, total;
        MPI_Win_fence(0, window.win);
        MPI_Accumulate(&half, 1, MPI_LONG_DOUBLE, 0, at(window, 0, 0), 1, MPI_LONG_DOUBLE, MPI_SUM,
                       window.win);
        MPI_Accumulate(&one, 1, MPI_LONG, 0, at(window, 0, ODD), 1, MPI_LONG, MPI_SUM, window.win);
        MPI_Accumulate(pairs, PAIRS, MPI_DOUBLE_INT, 0, at(window, 0, 128), PAIRS, MPI_DOUBLE_INT,
                       MPI_MAXLOC, window.win);
        MPI_Win_fence(0, window.win);
        if (world_rank != 0)
            continue;
        CHECK(*(long double *)window.memory == half * world_size);
        memcpy(&total, (char *)window.memory + ODD, sizeof total);
        CHECK_EQ(total, world_size);
        const struct pair *best = (struct pair *)((char *)window.memory + 128);
        for (int i = 0; i < PAIRS; i++)
            CHECK(best[i].value == world_size - 1 &&
                  best[i].rank == world_size - 1 - i % world_size);
    }
}

static void one_rank_wins_a_compare_and_swap(void)
{
    FOR_EACH_WINDOW(window, 3) {
        unsigned char zero = 0, mine = world_rank + 1, old, *memory = window.memory;
        MPI_Win_fence(0, window.win);
        MPI_Compare_and_swap(&mine, &zero, &old, MPI_UNSIGNED_CHAR, 0, at(window, 0, 1),
                             window.win);
        MPI_Win_fence(0, window.win);
        int winners = old == 0, winner = old == 0 ? mine : old;
        MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(winners, 1);
        if (world_rank == 0)
            CHECK(memory[0] == 0 && memory[1] == winner && memory[2] == 0);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(the_origin_type_selects_the_element);
    RUN(a_swap_lock_protects_a_counter);
    RUN(single_and_bulk_updates_lose_nothing);
    RUN(accumulates_keep_their_order);
    RUN(sums_into_evenly_spaced_elements);
    RUN(no_op_reads_and_ignores_the_origin);
    RUN(pairs_wide_types_and_odd_addresses);
    RUN(one_rank_wins_a_compare_and_swap);
    return test_finish();
}
