/* Sessions: alone, one after another, and beside MPI_Init. */
#include "check.h"

#include <unistd.h>

/* The sum of 1 over a process set, through a session of its own. */
static int count_members(const char *pset)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int members = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, pset, &group);
    MPI_Comm_create_from_group(group, "count", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_disconnect(&comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
    return members;
}

static void process_sets_are_listed_with_their_sizes(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Info info;
    char name[MPI_MAX_PSET_NAME_LEN], size[16];
    int count, found, length = 0;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK_EQ(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, NULL);
    CHECK_EQ(length, sizeof "mpi://WORLD");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
    MPI_Session_get_pset_info(session, name, &info);
    MPI_Info_get(info, "mpi_size", sizeof size - 1, size, &found);
    CHECK_EQ(atoi(size), world_size);
    CHECK_ERROR(MPI_Group_from_session_pset(session, "nowhere", &group), MPI_ERR_ARG, "nowhere");
    MPI_Info_free(&info);
    MPI_Session_finalize(&session);
}

static void a_buffer_serves_all_that_derives_from_its_session(void)
{
    /* Too long to leave before it is received. */
    static char buffer[4000000], data[3000000];
    MPI_Session session;
    MPI_Group all, me;
    MPI_Comm comm, child;
    MPI_Request flush;
    void *address;
    int size, done;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_incl(all, 1, &world_rank, &me);
    MPI_Comm_create_from_group(me, "me", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_split(comm, 0, 0, &child);
    MPI_Session_attach_buffer(session, buffer, sizeof buffer);
    CHECK_ERROR(MPI_Session_attach_buffer(session, buffer, 8), MPI_ERR_BUFFER, "already");

    test_return_errors();
    CHECK_ERROR(MPI_Bsend(data, 1, MPI_BYTE, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER, "no buffer");
    fill_pattern(data, sizeof data, 1);
    CHECK_EQ(MPI_Bsend(data, sizeof data, MPI_BYTE, 0, 0, child), MPI_SUCCESS);
    CHECK_ERROR(MPI_Bsend(data, sizeof data, MPI_BYTE, 0, 0, comm), MPI_ERR_BUFFER, "4000000");
    MPI_Session_iflush_buffer(session, &flush);
    MPI_Test(&flush, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    memset(data, 0, sizeof data);
    MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, child, MPI_STATUS_IGNORE);
    CHECK_PATTERN(data, sizeof data, 1);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Session_flush_buffer(session);
    MPI_Session_detach_buffer(session, &address, &size);
    CHECK(address == buffer && size == sizeof buffer);

    MPI_Comm_free(&child);
    MPI_Comm_free(&comm);
    MPI_Group_free(&me);
    MPI_Group_free(&all);
    MPI_Session_finalize(&session);
}

/* Its sender exits right after the session, while the receiver is still asleep. */
static void freed_send_outlasts_the_last_session(void)
{
    enum { BYTES = 1 << 20 };
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "last", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    char *data = new_pattern(BYTES, world_rank);
    if (world_rank == 0) {
        MPI_Isend(data, BYTES, MPI_BYTE, 1, 0, comm, &request);
        MPI_Request_free(&request);
    } else if (world_rank == 1) {
        usleep(200000);
        MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK_PATTERN(data, BYTES, 0);
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    memset(data, 0, BYTES);
    free(data);
}

int main(int argc, char **argv)
{
    int initialized, before_init = count_members("mpi://WORLD");
    CHECK_EQ(count_members("mpi://SELF"), 1);
    MPI_Initialized(&initialized);
    CHECK(!initialized);

    test_init(argc, argv);
    CHECK_EQ(before_init, world_size);
    MPI_Comm parent = MPI_COMM_SELF;
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
    RUN(process_sets_are_listed_with_their_sizes);
    RUN(a_buffer_serves_all_that_derives_from_its_session);
    int result = test_finish();

    CHECK_EQ(count_members("mpi://WORLD"), world_size);
    freed_send_outlasts_the_last_session();
    return result;
}
