/* A poll in vain gives up the CPU exactly when the ranks outnumber the CPUs of their quota. */
#include "check.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { POLLS = 100 };

static int yields;

/* Takes the place of the C library's. */
int sched_yield(void)
{
    yields++;
    return syscall(SYS_sched_yield);
}

static int yields_of_polls(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    int before = yields, found;
    for (int i = 0; i < POLLS; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return yields - before;
}

static void crowded(void)
{
    CHECK_BELOW(POLLS / 2, yields_of_polls());
}

static void roomy(void)
{
    CHECK_EQ(yields_of_polls(), 0);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(crowded);
    RUN(roomy);
    return test_finish();
}
