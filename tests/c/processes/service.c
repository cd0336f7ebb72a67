/* A server and its clients, each a job of its own (11.9). A job runs one of the cases. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "p2p.h"

#define NO_INFO MPI_INFO_NULL

static const struct sockaddr_un meeting_place = {AF_UNIX, "socket"};

/* Far more than a sender's credit, in short messages and in long ones. */
static void converse(MPI_Comm inter)
{
    int others, sum;
    MPI_Comm_remote_size(inter, &others);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, inter);
    CHECK_EQ(sum, others);
    for (int i = 0; i < 500 && world_rank == 0; i++) {
        int bytes = i == 0 ? LARGE : 5000;
        char *data = new_pattern(bytes, i);
        MPI_Sendrecv_replace(data, bytes, MPI_BYTE, 0, i, 0, i, inter, MPI_STATUS_IGNORE);
        CHECK_PATTERN(data, bytes, i);
        free(data);
    }
    MPI_Comm_disconnect(&inter);
}

static void join_and_converse(int socket)
{
    MPI_Comm inter;
    char byte = 0;
    MPI_Comm_join(socket, &inter);
    /* The socket is the program's again, with nothing left in it. */
    CHECK(write(socket, "!", 1) == 1 && read(socket, &byte, 1) == 1 && byte == '!');
    close(socket);
    converse(inter);
}

static MPI_Comm connect_to_server(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (MPI_Lookup_name("service", NO_INFO, port) != MPI_SUCCESS)
        usleep(10000);
    MPI_Comm_connect(port, NO_INFO, 0, WORLD, &inter);
    return inter;
}

static void server(void)
{
    char port[MPI_MAX_PORT_NAME];
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    MPI_Comm inter;
    if (world_rank == 0) {
        CHECK(!bind(listener, (void *)&meeting_place, sizeof meeting_place) && !listen(listener, 1));
        MPI_Open_port(NO_INFO, port);
        MPI_Publish_name("service", NO_INFO, port);
    }
    MPI_Comm_accept(port, NO_INFO, 0, WORLD, &inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2 && world_rank == 0; i++) {
        if (i == 0)
            MPI_Send(NULL, 0, MPI_INT, 0, 0, inter);
        CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE),
                    MPI_ERR_PROC_ABORTED, "another job");
    }
    MPI_Comm_free(&inter);

    MPI_Comm_accept(port, NO_INFO, 0, WORLD, &inter);
    converse(inter);
    if (world_rank == 0) {
        join_and_converse(accept(listener, NULL, NULL));
        MPI_Unpublish_name("service", NO_INFO, port);
        MPI_Close_port(port);
    }
}

static void dying_client(void)
{
    MPI_Publish_name("orphan", NO_INFO, "nowhere");
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, connect_to_server(), MPI_STATUS_IGNORE);
    raise(SIGKILL);
}

static void client(void)
{
    char port[MPI_MAX_PORT_NAME];
    converse(connect_to_server());
    CHECK_ERROR(MPI_Lookup_name("orphan", NO_INFO, port), MPI_ERR_NAME);
}

static void joining_client(void)
{
    int line = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(!connect(line, (void *)&meeting_place, sizeof meeting_place));
    join_and_converse(line);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(server);
    RUN(dying_client);
    RUN(client);
    RUN(joining_client);
    return test_finish();
}
