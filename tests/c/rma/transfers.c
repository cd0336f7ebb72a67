/* Put and get (12.3.1, 12.3.2, 12.3.5). */
#include "rma.h"

enum { LARGEST = AMOUNT(2 << 20, 64 << 10) + 1, GUARD = 0x5a };

/* Every limit of the implementation is a power of two, less a header of at most 32 bytes. */
#define FOR_EACH_SIZE(bytes)                                   \
    for (int power = 1; power < LARGEST; power *= 2)           \
        for (int step = 0, bytes; step < LENGTH(near); step++) \
            if ((bytes = power + near[step]) >= 0)

static const int near[] = {-17, -16, -15, -1, 0, 1};

static void every_size_arrives_whole(void)
{
    char *outgoing = new_pattern(LARGEST, 1), *incoming = malloc(LARGEST + 1);
    FOR_EACH_WINDOW(window, LARGEST + 2) {
        char *memory = window.memory;
        MPI_Aint start = at(window, right_rank(), 1);
        FOR_EACH_SIZE(bytes) {
            memset(memory, GUARD, bytes + 2);
            memset(incoming, GUARD, bytes + 1);
            MPI_Barrier(WORLD);
            MPI_Win_lock(MPI_LOCK_SHARED, right_rank(), 0, window.win);
            MPI_Put(outgoing, bytes, MPI_BYTE, right_rank(), start, bytes, MPI_BYTE, window.win);
            MPI_Win_flush(right_rank(), window.win);
            MPI_Get(incoming, bytes, MPI_BYTE, right_rank(), start, bytes, MPI_BYTE, window.win);
            MPI_Win_unlock(right_rank(), window.win);
            MPI_Barrier(WORLD);
            CHECK(memcmp(memory + 1, outgoing, bytes) == 0);
            CHECK(memcmp(incoming, outgoing, bytes) == 0);
            CHECK(memory[0] == GUARD && memory[bytes + 1] == GUARD && incoming[bytes] == GUARD);
        }
    }
    free(outgoing);
    free(incoming);
}

static void derived_types_on_both_sides(void)
{
    enum { MOST = AMOUNT(30000, 3000) };
    static int outgoing[2 * MOST], incoming[2 * MOST];
    for (int i = 0; i < 2 * MOST; i++)
        outgoing[i] = i + 1;
    FOR_EACH_WINDOW(window, 3 * MOST * sizeof(int)) {
        int *memory = window.memory;
        for (int count = 3; count <= MOST; count *= 10) {
            MPI_Datatype here = strided(count, 2, MPI_INT), there = strided(count, 3, MPI_INT);
            MPI_Aint start = at(window, right_rank(), sizeof(int));
            memset(incoming, 0, sizeof incoming);
            MPI_Win_fence(0, window.win);
            MPI_Put(outgoing, 1, here, right_rank(), start, 1, there, window.win);
            MPI_Win_fence(0, window.win);
            MPI_Get(incoming, 1, here, right_rank(), start, 1, there, window.win);
            /* Pending operations outlive their types. */
            MPI_Type_free(&here);
            MPI_Type_free(&there);
            MPI_Win_fence(0, window.win);
            for (int i = 0; i < 3 * count; i++)
                CHECK_EQ(memory[i], i % 3 == 1 ? outgoing[i / 3 * 2] : 0);
            for (int i = 0; i < 2 * count; i++)
                CHECK_EQ(incoming[i], i % 2 == 0 ? outgoing[i] : 0);
        }
    }
}

/* The description of this type is longer than any one message. */
static void a_long_irregular_target_type(void)
{
    enum { COUNT = AMOUNT(50000, 5000), SPREAD = 4 };
    static int places[COUNT], values[COUNT], fetched[COUNT];
    uint64_t seed = 2;
    for (int i = 0; i < COUNT; i++) {
        places[i] = (COUNT - 1 - i) * SPREAD + next_random(&seed) % SPREAD;
        values[i] = i + 1;
    }
    MPI_Datatype scattered;
    MPI_Type_create_indexed_block(COUNT, 1, places, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    FOR_EACH_WINDOW(window, COUNT * SPREAD * sizeof(int)) {
        MPI_Aint start = at(window, right_rank(), 0);
        memset(fetched, 0, sizeof fetched);
        MPI_Win_lock_all(0, window.win);
        MPI_Put(values, COUNT, MPI_INT, right_rank(), start, 1, scattered, window.win);
        MPI_Win_flush_all(window.win);
        MPI_Get(fetched, COUNT, MPI_INT, right_rank(), start, 1, scattered, window.win);
        MPI_Win_unlock_all(window.win);
        MPI_Barrier(WORLD);
        for (int i = 0; i < COUNT; i++)
            CHECK(((int *)window.memory)[places[i]] == values[i] && fetched[i] == values[i]);
    }
    MPI_Type_free(&scattered);
}

static void many_small_operations_in_one_epoch(void)
{
    enum { COUNT = AMOUNT(100000, 500) };
    static int values[COUNT], fetched[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i * 7;
    FOR_EACH_WINDOW(window, sizeof values) {
        memset(fetched, 0, sizeof fetched);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window.win);
        for (int i = 0; i < COUNT; i++) {
            int rank = (world_rank + i) % world_size;
            MPI_Put(&values[i], 1, MPI_INT, rank, at(window, rank, 4 * i), 1, MPI_INT, window.win);
        }
        MPI_Win_fence(0, window.win);
        for (int i = 0; i < COUNT; i++) {
            int rank = i % world_size;
            MPI_Get(&fetched[i], 1, MPI_INT, rank, at(window, rank, 4 * i), 1, MPI_INT, window.win);
        }
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
        CHECK(memcmp(fetched, values, sizeof values) == 0);
    }
}

static void local_completion_frees_the_buffer(void)
{
    enum { BYTES = AMOUNT(1 << 20, 1 << 17) };
    char *buffer = malloc(BYTES);
    FOR_EACH_WINDOW(window, BYTES) {
        MPI_Aint start = at(window, right_rank(), 0);
        MPI_Win_lock_all(0, window.win);
        for (int bytes = 1; bytes <= BYTES; bytes *= 32) {
            MPI_Request request;
            fill_pattern(buffer, bytes, bytes);
            MPI_Rput(buffer, bytes, MPI_BYTE, right_rank(), start, bytes, MPI_BYTE, window.win,
                     &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            memset(buffer, 0, bytes);
            MPI_Win_flush(right_rank(), window.win);

            MPI_Rget(buffer, bytes, MPI_BYTE, right_rank(), start, bytes, MPI_BYTE, window.win,
                     &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_PATTERN(buffer, bytes, bytes);

            memset(buffer, 0, bytes);
            MPI_Get(buffer, bytes, MPI_BYTE, right_rank(), start, bytes, MPI_BYTE, window.win);
            MPI_Win_flush_local_all(window.win);
            CHECK_PATTERN(buffer, bytes, bytes);
        }
        MPI_Win_unlock_all(window.win);
    }
    free(buffer);
}

static void the_null_process_is_a_valid_target(void)
{
    FOR_EACH_WINDOW(window, 8) {
        int value = 5;
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, MPI_PROC_NULL, 0, window.win);
        MPI_Put(&value, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, window.win);
        MPI_Rget(&value, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, window.win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Win_flush(MPI_PROC_NULL, window.win);
        MPI_Win_unlock(MPI_PROC_NULL, window.win);
        CHECK_EQ(value, 5);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(every_size_arrives_whole);
    RUN(derived_types_on_both_sides);
    RUN(a_long_irregular_target_type);
    RUN(many_small_operations_in_one_epoch);
    RUN(local_completion_frees_the_buffer);
    RUN(the_null_process_is_a_valid_target);
    return test_finish();
}
