/* A program's first session begins after MPI_Finalize. With an argument, only rank 0 has one. */
#include "check.h"

int main(int argc, char **argv)
{
    test_init(1, argv);
    MPI_Barrier(MPI_COMM_WORLD);
    int result = test_finish(), members = 1, is_alone = argc > 1;
    if (is_alone && world_rank != 0)
        return result;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, is_alone ? "mpi://SELF" : "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(members, is_alone ? 1 : world_size);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return result;
}
