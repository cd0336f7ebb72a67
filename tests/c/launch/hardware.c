/* Prints how many ranks share this rank's package. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "Package");
    MPI_Comm package;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &package);
    int size = 0;
    if (package != MPI_COMM_NULL)
        MPI_Comm_size(package, &size);
    printf("%d\n", size);
    MPI_Finalize();
    return 0;
}
