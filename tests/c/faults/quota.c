/* A poll in vain gives up the CPU exactly when the ranks outnumber the CPUs of their quota. */
#include "check.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { POLLS = 100 };
enum poll { TEST, IPROBE };

static int yields;

/* Takes the place of the C library's. */
int sched_yield(void)
{
    yields++;
    return syscall(SYS_sched_yield);
}

static int yields_of(enum poll poll)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    int before = yields, found;
    for (int i = 0; i < POLLS; i++) {
        if (poll == TEST)
            MPI_Test(&request, &found, MPI_STATUS_IGNORE);
        else
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    int count = yields - before;
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return count;
}

static void crowded(void)
{
    CHECK_BELOW(POLLS / 2, yields_of(TEST));
    CHECK_BELOW(POLLS / 2, yields_of(IPROBE));
}

static void roomy(void)
{
    CHECK_EQ(yields_of(TEST) + yields_of(IPROBE), 0);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(crowded);
    RUN(roomy);
    return test_finish();
}
