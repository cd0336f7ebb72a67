/* A freed handle is an error, also after others have been made in its place. */
#include "p2p.h"

enum { SUCCESSORS = 3000 };

/* Frees an object, then tries its old handle while each of many successors is alive.
 * `make`, `release` and `use` are calls that speak of `handle`. */
#define CHECK_STAYS_STALE(type, make, release, use, class) \
    do {                                                   \
        test_return_errors();                              \
        type handle;                                       \
        CHECK_EQ(make, MPI_SUCCESS);                       \
        const type stale = handle;                         \
        CHECK_EQ(release, MPI_SUCCESS);                    \
        for (int i = 0; i < SUCCESSORS; i++) {             \
            CHECK_EQ(make, MPI_SUCCESS);                   \
            const type successor = handle;                 \
            handle = stale;                                \
            CHECK_ERROR(use, class);                       \
            CHECK_ERROR(release, class);                   \
            handle = successor;                            \
            CHECK_EQ(release, MPI_SUCCESS);                \
        }                                                  \
    } while (0)

static int number;

static void communicator(void)
{
    CHECK_STAYS_STALE(MPI_Comm, MPI_Comm_dup(WORLD, &handle), MPI_Comm_free(&handle),
                      MPI_Send(NULL, 0, MPI_INT, 0, 0, handle), MPI_ERR_COMM);
}

static void group(void)
{
    CHECK_STAYS_STALE(MPI_Group, MPI_Comm_group(WORLD, &handle), MPI_Group_free(&handle),
                      MPI_Group_size(handle, &number), MPI_ERR_GROUP);
}

static void datatype(void)
{
    CHECK_STAYS_STALE(MPI_Datatype, MPI_Type_dup(MPI_INT, &handle), MPI_Type_free(&handle),
                      MPI_Send(&number, 1, handle, 0, 0, WORLD), MPI_ERR_TYPE);
}

static void keep_second(void *first, void *second, int *count, MPI_Datatype *type)
{
}

static void operation(void)
{
    CHECK_STAYS_STALE(MPI_Op, MPI_Op_create(keep_second, 0, &handle), MPI_Op_free(&handle),
                      MPI_Op_commutative(handle, &number), MPI_ERR_OP);
}

static void info(void)
{
    CHECK_STAYS_STALE(MPI_Info, MPI_Info_create(&handle), MPI_Info_free(&handle),
                      MPI_Info_set(handle, "key", "value"), MPI_ERR_INFO);
}

static void attribute_key(void)
{
    CHECK_STAYS_STALE(
        int, MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &handle, NULL),
        MPI_Comm_free_keyval(&handle), MPI_Comm_set_attr(WORLD, handle, NULL), MPI_ERR_KEYVAL);
}

static void ignore_error(MPI_Comm *comm, int *code, ...)
{
}

static void error_handler(void)
{
    CHECK_STAYS_STALE(MPI_Errhandler, MPI_Comm_create_errhandler(ignore_error, &handle),
                      MPI_Errhandler_free(&handle), MPI_Comm_set_errhandler(WORLD, handle),
                      MPI_ERR_ERRHANDLER);
}

static int start_receive(MPI_Request *request)
{
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, request);
    return MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
}

static void request(void)
{
    CHECK_STAYS_STALE(MPI_Request, start_receive(&handle), MPI_Wait(&handle, MPI_STATUS_IGNORE),
                      MPI_Test(&handle, &number, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_STAYS_STALE(MPI_Request, MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &handle),
                      MPI_Request_free(&handle), MPI_Start(&handle), MPI_ERR_REQUEST);
}

static int probe_for_message(MPI_Message *message)
{
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    return MPI_Mprobe(0, 0, MPI_COMM_SELF, message, MPI_STATUS_IGNORE);
}

static void message(void)
{
    MPI_Request unused;
    CHECK_STAYS_STALE(MPI_Message, probe_for_message(&handle),
                      MPI_Mrecv(NULL, 0, MPI_INT, &handle, MPI_STATUS_IGNORE),
                      MPI_Imrecv(NULL, 0, MPI_INT, &handle, &unused), MPI_ERR_REQUEST);
}

static void window(void)
{
    CHECK_STAYS_STALE(MPI_Win, MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &handle),
                      MPI_Win_free(&handle), MPI_Win_fence(0, handle), MPI_ERR_WIN);
}

static void file(void)
{
    CHECK_STAYS_STALE(MPI_File,
                      MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &handle),
                      MPI_File_close(&handle), MPI_File_get_amode(handle, &number), MPI_ERR_FILE);
}

static void session(void)
{
    CHECK_STAYS_STALE(MPI_Session, MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &handle),
                      MPI_Session_finalize(&handle),
                      MPI_Session_get_num_psets(handle, MPI_INFO_NULL, &number), MPI_ERR_SESSION);
}

static void uninitialized_or_of_another_kind(void)
{
    test_return_errors();
    for (int byte = 0; byte <= 0xff; byte += 0x55) {
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Request request;
        memset(&comm, byte, sizeof comm);
        memset(&type, byte, sizeof type);
        memset(&request, byte, sizeof request);
        CHECK_ERROR(MPI_Comm_size(comm, &number), MPI_ERR_COMM);
        CHECK_ERROR(MPI_Type_size(type, &number), MPI_ERR_TYPE);
        CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    }
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_dup(MPI_INT, &type);
    CHECK_ERROR(MPI_Comm_size((MPI_Comm)type, &number), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Type_size((MPI_Datatype)comm, &number), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Comm_size((MPI_Comm)MPI_INT, &number), MPI_ERR_COMM);
    MPI_Comm_free(&comm);
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(communicator);
    RUN(group);
    RUN(datatype);
    RUN(operation);
    RUN(info);
    RUN(attribute_key);
    RUN(error_handler);
    RUN(request);
    RUN(message);
    RUN(window);
    RUN(file);
    RUN(session);
    RUN(uninitialized_or_of_another_kind);
    return test_finish();
}
