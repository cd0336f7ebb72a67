/* Error handlers, classes and codes (9.3 to 9.5). */
#include "p2p.h"

static int calls, last_code;
static MPI_Comm last_comm;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    /* A handler may call MPI. */
    int size = 0;
    MPI_Comm_size(*comm, &size);
    CHECK(size > 0);
    calls++;
    last_comm = *comm;
    last_code = *code;
}

static void use_noting_handler(MPI_Comm comm)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);
    calls = 0;
}

static int send_to_nobody(MPI_Comm comm)
{
    return MPI_Send(NULL, 0, MPI_INT, world_size, 0, comm);
}

static void default_is_fatal(void)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
}

static void handler_is_called_and_inherited(void)
{
    MPI_Comm comms[3];
    MPI_Comm_dup(WORLD, &comms[0]);
    use_noting_handler(comms[0]);
    MPI_Comm_dup(comms[0], &comms[1]);
    MPI_Comm_split(comms[0], 0, 0, &comms[2]);
    for (int i = 0; i < LENGTH(comms); i++) {
        CHECK_ERROR(send_to_nobody(comms[i]), MPI_ERR_RANK);
        CHECK(calls == i + 1 && last_comm == comms[i]);
        CHECK_ERROR(last_code, MPI_ERR_RANK);
        MPI_Comm_free(&comms[i]);
    }
}

/* What a library does round its own calls. */
static void handler_can_be_saved_and_restored(void)
{
    use_noting_handler(WORLD);
    MPI_Errhandler saved;
    MPI_Comm_get_errhandler(WORLD, &saved);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(send_to_nobody(WORLD), MPI_ERR_RANK);
    CHECK_EQ(calls, 0);
    MPI_Comm_set_errhandler(WORLD, saved);
    MPI_Errhandler_free(&saved);
    CHECK_ERROR(send_to_nobody(WORLD), MPI_ERR_RANK);
    CHECK_EQ(calls, 1);
}

static void error_without_a_communicator_goes_to_self(void)
{
    use_noting_handler(MPI_COMM_SELF);
    int size;
    CHECK_ERROR(MPI_Type_size(MPI_DATATYPE_NULL, &size), MPI_ERR_TYPE);
    CHECK(calls == 1 && last_comm == MPI_COMM_SELF);
}

static void failed_request_goes_to_its_communicator(void)
{
    MPI_Comm comm;
    MPI_Request request;
    int two[2] = {0}, one;
    MPI_Comm_dup(WORLD, &comm);
    use_noting_handler(comm);
    MPI_Irecv(&one, 1, MPI_INT, left_rank(), 0, comm, &request);
    MPI_Send(two, 2, MPI_INT, right_rank(), 0, comm);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(calls == 1 && last_comm == comm);
    MPI_Comm_free(&comm);
}

static void every_class_has_a_text(void)
{
    for (int class = MPI_SUCCESS; class <= MPI_ERR_IN_STATUS; class++) {
        char text[MPI_MAX_ERROR_STRING];
        int length = -1;
        MPI_Error_string(class, text, &length);
        CHECK(length > 0 && length == (int)strlen(text));
        CHECK_ERROR(class, class);
    }
}

static void program_adds_its_own_errors(void)
{
    int class, code, *last_used, found, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last_used, &found);
    CHECK(class > MPI_ERR_LASTCODE && code != class && found && *last_used >= class);
    MPI_Error_string(code, text, &length);
    CHECK_TEXT(text, "");
    MPI_Add_error_string(code, "replaced");
    MPI_Add_error_string(code, "the mesh is tangled");
    MPI_Error_string(code, text, &length);
    CHECK_TEXT(text, "the mesh is tangled");
    CHECK_ERROR(code, class);

    use_noting_handler(WORLD);
    CHECK_EQ(MPI_Comm_call_errhandler(WORLD, code), MPI_SUCCESS);
    CHECK(calls == 1 && last_code == code);
    MPI_Remove_error_string(code);
    MPI_Remove_error_code(code);
    MPI_Remove_error_class(class);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(default_is_fatal);
    RUN(handler_is_called_and_inherited);
    RUN(handler_can_be_saved_and_restored);
    RUN(error_without_a_communicator_goes_to_self);
    RUN(failed_request_goes_to_its_communicator);
    RUN(every_class_has_a_text);
    RUN(program_adds_its_own_errors);
    return test_finish();
}
