/* Beside a thread that computes, each yield loses a time slice. A waiting rank must sleep instead,
 * which the kernel counts as a voluntary switch. */
#include "p2p.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>

enum { LAPS = 1000 };

static atomic_bool finished;

static void *compute(void *unused)
{
    while (!atomic_load(&finished))
        continue;
    return unused;
}

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void waits_sleep(void)
{
    int cpu = sched_getcpu();
    cpu_set_t only;
    MPI_Bcast(&cpu, 1, MPI_INT, 0, WORLD);
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK_EQ(sched_setaffinity(0, sizeof only, &only), 0);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, compute, NULL), 0);

    long slept = -sleeps();
    for (int lap = 0; lap < LAPS; lap++) {
        if (world_rank == 0)
            send_int(lap, right_rank(), 0);
        CHECK_EQ(receive_int(left_rank(), 0), lap);
        if (world_rank != 0)
            send_int(lap, right_rank(), 0);
    }
    slept += sleeps();
    atomic_store(&finished, true);
    pthread_join(thread, NULL);
    MPI_Allreduce(MPI_IN_PLACE, &slept, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK_BELOW(LAPS / 4, slept);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(waits_sleep);
    return test_finish();
}
