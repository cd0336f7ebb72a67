/* Handles and statuses as integers, and the queries about the ABI. */
#include "check.h"

static void handles_survive_the_trip_through_an_integer(void)
{
    MPI_Comm comm;
    MPI_Request request;
    int size;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Irecv(NULL, 0, MPI_INT, world_rank, 0, comm, &request);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm);
    CHECK(MPI_Request_fromint(MPI_Request_toint(request)) == request);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
    MPI_Type_size(MPI_Type_fromint(MPI_Type_toint(MPI_SHORT_INT)), &size);
    CHECK_EQ(size, sizeof(short) + sizeof(int));
    MPI_Send(NULL, 0, MPI_INT, world_rank, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

static void a_status_holds_a_large_count(void)
{
    const MPI_Count large = ((MPI_Count)5 << 32) + 0x80000001;
    MPI_Status status = {.MPI_SOURCE = 1, .MPI_TAG = 2, .MPI_ERROR = 3}, copy;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Count count;
    int small, cancelled;
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements_c(&status, MPI_BYTE, large);
    MPI_Status_c2f(&status, fortran);
    CHECK(fortran[MPI_F_SOURCE] == 1 && fortran[MPI_F_TAG] == 2 && fortran[MPI_F_ERROR] == 3);
    MPI_F08_status modern;
    MPI_Status_f2f08(fortran, &modern);
    CHECK(modern.MPI_SOURCE == 1 && modern.MPI_TAG == 2 && modern.MPI_ERROR == 3);
    MPI_Status_f082c(&modern, &copy);
    MPI_Status_c2f08(&copy, &modern);
    MPI_Status_f082f(&modern, fortran);
    MPI_Status_f2c(fortran, &copy);
    MPI_Get_count_c(&copy, MPI_BYTE, &count);
    MPI_Get_count(&copy, MPI_BYTE, &small);
    MPI_Test_cancelled(&copy, &cancelled);
    CHECK(count == large && small == MPI_UNDEFINED && cancelled);
}

static void a_handle_of_another_kind_is_refused(void)
{
    MPI_Info info;
    MPI_Comm comm;
    int size;
    test_return_errors();
    MPI_Info_create(&info);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK_ERROR(MPI_Comm_size(MPI_Comm_fromint(MPI_Info_toint(info)), &size), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_size(MPI_Comm_fromint(MPI_Type_toint(MPI_CHAR)), &size), MPI_ERR_COMM);
    MPI_Comm_free(&comm);
    MPI_Info_free(&info);
}

static void the_library_knows_its_abi(void)
{
    int major, minor;
    MPI_Get_version(&major, &minor);
    CHECK(major == 5 && minor == 0);
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    CHECK(major == 1 && minor == 0);
#else
    CHECK(major == -1 && minor == -1);
    MPI_Type_size(MPIX_BFLOAT16, &major);
    MPI_Type_size(MPIX_C_FLOAT16, &minor);
    CHECK(major == 2 && minor == 2);
#endif
    MPI_Info info;
    char size[4];
    int found;
    MPI_Abi_get_info(&info);
    MPI_Info_get(info, "mpi_count_size", sizeof size - 1, size, &found);
    CHECK(found && atoi(size) == sizeof(MPI_Count));
    MPI_Info_free(&info);
}

static int sends_seen;

/* As a profiling tool does. */
int MPI_Send(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    sends_seen++;
    return PMPI_Send(buffer, count, type, dest, tag, comm);
}

static void a_tool_sees_only_the_programs_calls(void)
{
    sends_seen = 0;
    MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Rsend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(MPI_Pcontrol(1, "more", 2.0), MPI_SUCCESS);
    CHECK_EQ(sends_seen, 1);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(handles_survive_the_trip_through_an_integer);
    RUN(a_status_holds_a_large_count);
    RUN(a_handle_of_another_kind_is_refused);
    RUN(the_library_knows_its_abi);
    RUN(a_tool_sees_only_the_programs_calls);
    return test_finish();
}
