/* The C side of callbacks.F90. */
#include <mpi.h>
#include <stdint.h>

intptr_t integer_seen_by_c(MPI_Fint comm, int key)
{
    MPI_Aint *integer;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key, &integer, &found);
    return found ? *integer : -1;
}

void set_in_c(MPI_Fint comm, int key, intptr_t address)
{
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), key, (void *)address);
}

int key_made_in_c(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, 0);
    return key;
}

/* 1 and 2 for MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE, 3 and 4 for those of mpi_f08, or else 0. */
int ignored_status_number(void *status)
{
    void *constants[] = {MPI_F_STATUS_IGNORE, MPI_F_STATUSES_IGNORE, MPI_F08_STATUS_IGNORE,
                         MPI_F08_STATUSES_IGNORE};
    int number = 0;
    for (int i = 0; i < 4; i++)
        if (status == constants[i])
            number = 10 * number + i + 1;
    return number;
}
