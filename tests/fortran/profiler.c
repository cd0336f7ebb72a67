/* A profiling library that knows only C, for profiled.F90. */
#include <mpi.h>
#include <stdlib.h>

static int calls;

int calls_seen_in_c(void) { return calls; }

int MPI_Comm_size(MPI_Comm comm, int *size) { return calls++, PMPI_Comm_size(comm, size); }
int MPI_Barrier(MPI_Comm comm) { return calls++, PMPI_Barrier(comm); }
int MPI_Type_commit(MPI_Datatype *type) { return calls++, PMPI_Type_commit(type); }

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    if (status != MPI_STATUS_IGNORE)
        abort();
    return calls++, PMPI_Wait(request, status);
}

/* A tool's own attribute call, in the middle of Fortran's, is still one of C's. */
int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *found)
{
    int *upper_bound;
    PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &upper_bound, found);
    if (*upper_bound < 32767)
        abort();
    return calls++, PMPI_Comm_get_attr(comm, key, value, found);
}
