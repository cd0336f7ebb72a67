/* The life of a window: each rank writes to one target, reads that back, and all add to a counter. */
#ifndef WINDOWS_H
#define WINDOWS_H

#include "plan.h"

enum epoch { FENCE, LOCK, LOCK_ALL, EPOCHS };

static inline void open_epoch(enum epoch epoch, int target, MPI_Win window)
{
    if (epoch == FENCE)
        MPI_Win_fence(0, window);
    else if (epoch == LOCK)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    else
        MPI_Win_lock_all(0, window);
}

static inline void close_epoch(enum epoch epoch, int target, MPI_Win window)
{
    if (epoch == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    else if (epoch == LOCK)
        MPI_Win_unlock(target, window);
    else
        MPI_Win_unlock_all(window);
}

#define IN_EPOCH(target, operation)             \
    do {                                        \
        enum epoch epoch = below(plan, EPOCHS); \
        open_epoch(epoch, target, window);      \
        operation;                              \
        close_epoch(epoch, target, window);     \
        MPI_Barrier(team->comm);                \
    } while (0)

static inline void use_window(const struct team *team, uint64_t *plan)
{
    int length = length_near_a_threshold(plan, LONGEST_SHIFT - 2), me = team->rank;
    int distance = below(plan, team->size), counting = below(plan, team->size);
    int target = (me + distance) % team->size, origin = (me + team->size - distance) % team->size;
    uint64_t seed = fork_seed(plan, 0);
    long *counter, one = 1, earlier = -1;
    MPI_Aint data_at = sizeof *counter, size = data_at + length;
    MPI_Win window;
    bool is_allocated = below(plan, 2);
    if (is_allocated)
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, team->comm, &counter, &window);
    else
        MPI_Win_create(counter = malloc(size), size, 1, MPI_INFO_NULL, team->comm, &window);
    IN_EPOCH(me, *counter = 0);

    char *data = new_pattern(length, seed + me), *fetched = malloc(length + 1);
    IN_EPOCH(target, MPI_Put(data, length, MPI_BYTE, target, data_at, length, MPI_BYTE, window));
    IN_EPOCH(target, MPI_Get(fetched, length, MPI_BYTE, target, data_at, length, MPI_BYTE, window));
    IN_EPOCH(counting, MPI_Accumulate(&one, 1, MPI_LONG, counting, 0, 1, MPI_LONG, MPI_SUM, window));
    IN_EPOCH(counting, MPI_Fetch_and_op(&one, &earlier, MPI_LONG, counting, 0, MPI_SUM, window));
    CHECK_PATTERN(fetched, length, seed + me);
    CHECK(earlier >= team->size && earlier < 2 * team->size);
    IN_EPOCH(me, CHECK_PATTERN(counter + 1, length, seed + origin);
             CHECK_EQ(*counter, me == counting ? 2 * team->size : 0));

    MPI_Win_free(&window);
    if (!is_allocated)
        free(counter);
    free(data);
    free(fetched);
}

#endif
