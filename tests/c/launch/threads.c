/* The threads that ranks start can use all of the job's CPUs and no others. ALLOWED_CPUS lists them. */
#include "check.h"

#include <pthread.h>
#include <sched.h>

static void *read_mask(void *mask)
{
    CHECK_EQ(sched_getaffinity(0, sizeof(cpu_set_t), mask), 0);
    return NULL;
}

static void threads_share_out_the_allowed_cpus(void)
{
    cpu_set_t allowed, mine, used;
    CPU_ZERO(&allowed);
    for (char *cpu = strtok(getenv("ALLOWED_CPUS"), ","); cpu; cpu = strtok(NULL, ","))
        CPU_SET(atoi(cpu), &allowed);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, read_mask, &mine), 0);
    pthread_join(thread, NULL);

    int count = CPU_COUNT(&mine), cpus = CPU_COUNT(&allowed);
    MPI_Allreduce(&mine, &used, sizeof mine, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    CHECK(CPU_EQUAL(&used, &allowed));
    /* Ranks that outnumber the CPUs are not bound. */
    CHECK_EQ(count, world_size > cpus ? cpus : cpus / world_size);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    test_begin(argc, argv);
    RUN(threads_share_out_the_allowed_cpus);
    return test_finish();
}
