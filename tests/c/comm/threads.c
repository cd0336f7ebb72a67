/* Threads that make communicators at the same time get distinct contexts. */
#include "comm.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 30 };

static MPI_Comm parents[THREADS], made[THREADS][ROUNDS];

static void *make_communicators(void *argument)
{
    int thread = (intptr_t)argument;
    MPI_Group everyone = group_of(WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm parent = round == 0 ? parents[thread] : made[thread][round - 1];
        if (round % 3 == 0)
            MPI_Comm_dup(parent, &made[thread][round]);
        else if (round % 3 == 1)
            MPI_Comm_split(parent, 0, 0, &made[thread][round]);
        else
            MPI_Comm_create_group(WORLD, everyone, thread, &made[thread][round]);
    }
    MPI_Group_free(&everyone);
    return NULL;
}

static void concurrent_constructors(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &parents[i]);
    for (intptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, make_communicators, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    int numbers[THREADS * ROUNDS], received;
    MPI_Request requests[THREADS * ROUNDS];
    for (int i = 0; i < THREADS * ROUNDS; i++) {
        numbers[i] = i;
        MPI_Isend(&numbers[i], 1, MPI_INT, (world_rank + 1) % world_size, 0,
                  made[i / ROUNDS][i % ROUNDS], &requests[i]);
    }
    for (int i = THREADS * ROUNDS - 1; i >= 0; i--) {
        MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, 0, made[i / ROUNDS][i % ROUNDS],
                 MPI_STATUS_IGNORE);
        CHECK_EQ(received, i);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    test_begin(argc, argv);
    RUN(concurrent_constructors);
    return test_finish();
}
