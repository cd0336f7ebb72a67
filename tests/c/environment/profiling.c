/* The profiling interface (15.2): a tool sees the program's calls, and none of the library's. */
#include "p2p.h"

static int inits, sends, receives, finalizes;

int MPI_Init(int *argc, char ***argv)
{
    inits++;
    return PMPI_Init(argc, argv);
}

int MPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buf, count, type, dest, tag, comm);
}

int MPI_Recv(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    receives++;
    return PMPI_Recv(buf, count, type, source, tag, comm, status);
}

int MPI_Finalize(void)
{
    finalizes++;
    return PMPI_Finalize();
}

static void tool_counts_only_the_programs_calls(void)
{
    int value = 5;
    if (world_rank == 0) {
        send_int(1, 1, 0);
        PMPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
        MPI_Send_c(&value, 1, MPI_INT, 1, 0, WORLD);
    } else {
        CHECK_EQ(receive_int(0, 0), 1);
        CHECK_EQ(receive_int(0, 0), 5);
        PMPI_Recv_c(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Sendrecv_replace(&value, 1, MPI_INT, right_rank(), 0, left_rank(), 0, WORLD,
                         MPI_STATUS_IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    CHECK_EQ(sends, world_rank == 0 ? 1 : 0);
    CHECK_EQ(receives, world_rank == 0 ? 0 : 2);
}

static void pcontrol_takes_any_arguments(void)
{
    CHECK_EQ(MPI_Pcontrol(0), MPI_SUCCESS);
    CHECK_EQ(MPI_Pcontrol(2, "phase", 1.5, 7), MPI_SUCCESS);
    CHECK_EQ(PMPI_Pcontrol(1), MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(world_size, 2);
    RUN(tool_counts_only_the_programs_calls);
    RUN(pcontrol_takes_any_arguments);
    int verdict = test_finish();
    CHECK(inits == 1 && finalizes == 1);
    return verdict;
}
