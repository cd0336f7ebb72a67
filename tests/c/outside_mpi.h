/* A signal through the file system, for where an MPI call would make progress. */
#ifndef OUTSIDE_MPI_H
#define OUTSIDE_MPI_H

#include "check.h"

#include <unistd.h>

static const char *const flag_file = "done";

static inline void compute_until_done(void)
{
    for (int waited_ms = 0; unlink(flag_file) != 0; waited_ms++) {
        if (waited_ms == 20000)
            FAIL("the other rank did not finish while this one computed");
        usleep(1000);
    }
}

static inline void announce_done(void)
{
    FILE *file = fopen(flag_file, "w");
    CHECK(file);
    fclose(file);
}

#endif
