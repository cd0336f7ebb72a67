/* Error handlers, classes, codes and strings. */
#include "check.h"

static struct {
    MPI_Comm comm;
    int code;
} handled;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    handled.comm = *comm;
    handled.code = *code;
}

static void a_handler_is_inherited_and_outlives_its_handle(void)
{
    MPI_Errhandler handler, found;
    MPI_Comm parent, child;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_dup(parent, &child);
    MPI_Comm_get_errhandler(child, &found);
    CHECK(found == handler);
    MPI_Errhandler_free(&found);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&parent);

    int code = MPI_Send(NULL, 0, MPI_INT, 0, -5, child);
    CHECK_ERROR(code, MPI_ERR_TAG, "MPI_Send", "tag = -5");
    CHECK(handled.comm == child && handled.code == code);
    CHECK_EQ(MPI_Comm_call_errhandler(child, MPI_ERR_IO), MPI_SUCCESS);
    CHECK_EQ(handled.code, MPI_ERR_IO);
    MPI_Comm_free(&child);
}

static void a_request_fails_on_its_own_communicator(void)
{
    MPI_Errhandler handler;
    MPI_Comm comm;
    MPI_Request request;
    int data[2] = {0};
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Irecv(data, 1, MPI_INT, world_rank, 0, comm, &request);
    MPI_Send((int[]){1, 2}, 2, MPI_INT, world_rank, 0, comm);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "MPI_Wait");
    CHECK(handled.comm == comm);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&comm);
}

static void a_message_names_the_form_that_was_called(void)
{
    char rank[32];
    snprintf(rank, sizeof rank, "rank %d", world_rank);
    test_return_errors();
    CHECK_ERROR(MPI_Send_c(rank, -((MPI_Count)1 << 40), MPI_INT, 0, 0, MPI_COMM_WORLD),
                MPI_ERR_COUNT, "MPI_Send_c", rank, "count = -1099511627776");
    CHECK_ERROR(MPI_Comm_rank(MPI_COMM_WORLD, NULL), MPI_ERR_ARG, "rank = NULL");
}

static void a_constructor_reports_to_the_handler_it_is_given(void)
{
    CHECK_ERROR(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL), MPI_ERR_ARG, "session");
}

static void only_an_empty_message_may_have_no_type(void)
{
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, 0, 4, NULL, 0, MPI_DATATYPE_NULL, 0, MPI_ANY_TAG,
                 MPI_COMM_SELF, &status);
    CHECK_EQ(status.MPI_TAG, 4);
    test_return_errors();
    CHECK_ERROR(MPI_Send(&status, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_SELF), MPI_ERR_TYPE);
}

static void programs_add_and_remove_codes(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int class, code, found_class, length, found, *last;
    test_return_errors();
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "my own");
    CHECK(class > MPI_ERR_LASTCODE && code != class);
    MPI_Error_class(code, &found_class);
    CHECK_EQ(found_class, class);
    MPI_Error_string(code, text, &length);
    CHECK_TEXT(text, "my own");
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK_EQ(*last, class);

    CHECK_ERROR(MPI_Remove_error_class(class), MPI_ERR_ARG, "still has codes");
    CHECK_EQ(MPI_Remove_error_string(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_code(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_class(class), MPI_SUCCESS);
    CHECK_ERROR(MPI_Error_class(code, &class), MPI_ERR_ARG, "not an error code");
}

static void an_old_code_keeps_its_class(void)
{
    test_return_errors();
    int first = MPI_Send(NULL, 0, MPI_INT, world_size, 0, MPI_COMM_WORLD);
    for (int i = 0; i < 1000; i++)
        CHECK_BELOW(MPI_Send(NULL, -1, MPI_INT, 0, 0, MPI_COMM_WORLD), MPI_ERR_LASTCODE);
    CHECK_ERROR(first, MPI_ERR_RANK, "MPI_ERR_RANK");
}

#ifdef MPICH
static void gpu_streams_are_refused(void)
{
    test_return_errors();
    CHECK_ERROR(MPIX_Waitall_enqueue(0, NULL, NULL), MPI_ERR_UNSUPPORTED_OPERATION, "GPU streams");
    CHECK(!MPIX_Query_cuda_support());
}
#endif

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(a_handler_is_inherited_and_outlives_its_handle);
    RUN(a_request_fails_on_its_own_communicator);
    RUN(a_message_names_the_form_that_was_called);
    RUN(a_constructor_reports_to_the_handler_it_is_given);
    RUN(only_an_empty_message_may_have_no_type);
    RUN(programs_add_and_remove_codes);
    RUN(an_old_code_keeps_its_class);
#ifdef MPICH
    RUN(gpu_streams_are_refused);
#endif
    return test_finish();
}
