/* The calls that the io groups time. */
#include "io_trial.h"

static void write_together(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; i < iterations; i++)
        MPI_File_write_at_all(t->file, 0, t->memory, t->length, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void read_together(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; i < iterations; i++)
        MPI_File_read_at_all(t->file, 0, t->memory, t->length, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void write_alone(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; i < iterations; i++)
        MPI_File_write_at(t->file, 0, t->memory, t->length, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void read_alone(void *trial, long iterations)
{
    struct trial *t = trial;
    for (long i = 0; i < iterations; i++)
        MPI_File_read_at(t->file, 0, t->memory, t->length, MPI_BYTE, MPI_STATUS_IGNORE);
}
