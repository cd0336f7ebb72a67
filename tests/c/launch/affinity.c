/* A rank keeps the CPUs that it was started with. */
#include "check.h"

#include <sched.h>

static cpu_set_t at_start;

static void the_binding_is_kept(void)
{
    cpu_set_t now;
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(sched_getaffinity(0, sizeof now, &now), 0);
    CHECK(CPU_EQUAL(&now, &at_start));
}

int main(int argc, char **argv)
{
    sched_getaffinity(0, sizeof at_start, &at_start);
    test_init(argc, argv);
    RUN(the_binding_is_kept);
    return test_finish();
}
