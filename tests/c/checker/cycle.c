/* The last three ranks wait for each other, while a thread of each rank sleeps for good. */
#include <mpi.h>
#include <pthread.h>

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static void *idle(void *unused)
{
    pthread_mutex_lock(&held);
    return unused;
}

int main(int argc, char **argv)
{
    int level, rank, size;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pthread_mutex_lock(&held);
    pthread_create(&thread, NULL, idle, NULL);
    int next = rank + 1 < size ? rank + 1 : size - 3;
    if (rank >= size - 3)
        MPI_Recv(&level, 1, MPI_INT, next, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
