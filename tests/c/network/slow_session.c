/* Rank 0 ends its session and exits long before rank 1 receives what it has sent. */
#include "check.h"

#include <signal.h>
#include <unistd.h>

enum { MESSAGES = 100, BYTES = 1000, SECONDS = 11 };

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "slow", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &world_rank);
    int sender = getpid();
    MPI_Bcast(&sender, 1, MPI_INT, 0, comm);
    MPI_Barrier(comm);
    if (world_rank == 1) {
        sleep(SECONDS);
        /* A library may hold messages until they are taken in, so its process must be there. */
        CHECK_EQ(kill(sender, 0), 0);
    }
    for (int i = 0; i < MESSAGES; i++) {
        char data[BYTES] = {0};
        if (world_rank == 0) {
            fill_pattern(data, BYTES, i);
            MPI_Send(data, BYTES, MPI_BYTE, 1, 0, comm);
        } else {
            MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, BYTES, i);
        }
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    printf("rank %d is done\n", world_rank);
    return EXIT_SUCCESS;
}
