/* Several threads use one window at once. */
#include "rma.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = AMOUNT(200, 10), BLOCK = 30000 };

struct work {
    struct window window;
    int thread;
};

static void in_threads(int count, void *(*function)(void *), struct window window)
{
    pthread_t threads[count];
    struct work work[count];
    for (int i = 0; i < count; i++) {
        work[i] = (struct work){window, i};
        pthread_create(&threads[i], NULL, function, &work[i]);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* Each thread has a block of its own after a counter that all share. */
static void *write_and_read_back(void *argument)
{
    const struct work *work = argument;
    MPI_Win win = work->window.win;
    int rank = right_rank();
    MPI_Aint counter = at(work->window, rank, 0), block = counter + 8 + work->thread * BLOCK;
    char data[BLOCK];
    long one = 1, previous = -1, seen;
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = round % 4 ? round : BLOCK;
        fill_pattern(data, bytes, round + work->thread);
        MPI_Put(data, bytes, MPI_BYTE, rank, block, bytes, MPI_BYTE, win);
        MPI_Fetch_and_op(&one, &seen, MPI_LONG, rank, counter, MPI_SUM, win);
        MPI_Win_flush(rank, win);
        CHECK_BELOW(previous, seen);
        previous = seen;
        memset(data, 0, bytes);
        MPI_Get(data, bytes, MPI_BYTE, rank, block, bytes, MPI_BYTE, win);
        MPI_Win_flush_all(win);
        CHECK_PATTERN(data, bytes, round + work->thread);
    }
    return NULL;
}

static void threads_share_an_epoch(void)
{
    FOR_EACH_WINDOW(window, 8 + THREADS * BLOCK) {
        MPI_Win_lock_all(0, window.win);
        in_threads(THREADS, write_and_read_back, window);
        MPI_Win_unlock_all(window.win);
        MPI_Barrier(WORLD);
        CHECK_EQ(*(long *)window.memory, THREADS * ROUNDS);
    }
}

static void *count_under_lock(void *argument)
{
    const struct work *work = argument;
    MPI_Win win = work->window.win;
    int rank = work->thread, count;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
        MPI_Get(&count, 1, MPI_INT, rank, at(work->window, rank, 0), 1, MPI_INT, win);
        MPI_Win_flush(rank, win);
        count++;
        MPI_Put(&count, 1, MPI_INT, rank, at(work->window, rank, 0), 1, MPI_INT, win);
        MPI_Win_unlock(rank, win);
    }
    return NULL;
}

static void each_thread_locks_another_rank(void)
{
    FOR_EACH_WINDOW(window, sizeof(int)) {
        in_threads(world_size, count_under_lock, window);
        MPI_Barrier(WORLD);
        CHECK_EQ(*(int *)window.memory, world_size * ROUNDS);
    }
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    test_begin(argc, argv);
    RUN(threads_share_an_epoch);
    RUN(each_thread_locks_another_rank);
    return test_finish();
}
