/* Which ports and connections a rank has. One case a job: the barrier after it makes connections. */
#include "check.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_DESCRIPTOR = 1024 };

struct sockets {
    int ports, connections, off_loopback;
};

static bool is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ((const struct sockaddr_in *)address)->sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

static struct sockets internet_sockets(void)
{
    struct sockets found = {0};
    for (int descriptor = 0; descriptor < MAX_DESCRIPTOR; descriptor++) {
        struct sockaddr_storage address;
        socklen_t length = sizeof address;
        if (getsockname(descriptor, (struct sockaddr *)&address, &length) != 0 ||
            (address.ss_family != AF_INET && address.ss_family != AF_INET6))
            continue;
        int listens;
        length = sizeof listens;
        getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length);
        found.ports += listens;
        found.connections += !listens;
        found.off_loopback += !is_loopback(&address);
    }
    return found;
}

static void greet(int peer)
{
    int theirs;
    MPI_Sendrecv(&world_rank, 1, MPI_INT, peer, 0, &theirs, 1, MPI_INT, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_EQ(theirs, peer);
}

/* Ranks that called each other at once drop the spare connection a moment later. */
static struct sockets await_connections(int count)
{
    for (int waited_ms = 0; waited_ms < 10000; waited_ms++) {
        struct sockets found = internet_sockets();
        if (found.connections == count)
            return found;
        usleep(1000);
    }
    FAIL("there are %d connections, not %d", internet_sockets().connections, count);
}

static void none(void)
{
    greet(world_rank ^ 1);
    CHECK_EQ(await_connections(0).ports, 0);
}

/* The ranks go in pairs, and meet again only once all have looked. */
static void one_for_each_peer_in_use(void)
{
    greet(world_rank ^ 1);
    CHECK_EQ(await_connections(1).off_loopback, 0);
    char name[32];
    snprintf(name, sizeof name, "looked-%d", world_rank);
    fclose(fopen(name, "w"));
    for (int rank = 0; rank < world_size; rank++) {
        snprintf(name, sizeof name, "looked-%d", rank);
        while (access(name, F_OK) != 0)
            usleep(1000);
    }
}

static void one_for_each_peer_on_another_node(void)
{
    MPI_Comm node;
    int neighbours, local_rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    CHECK(neighbours > 1 && neighbours < world_size);
    for (int peer = 0; peer < world_size; peer++)
        greet(peer);
    /* Under srun, a node's first rank watches the previous node and is watched by the next. */
    int lifelines = local_rank == 0 && getenv("PMI_JOBID") ? 2 : 0;
    await_connections(world_size - neighbours + lifelines);
}

/* If the transport's thread could take the signal, it would end the process. */
static void signals_stay_with_the_program(void)
{
    greet(world_rank ^ 1);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    kill(getpid(), SIGUSR1);
    usleep(20000);
    CHECK_EQ(sigwaitinfo(&only, NULL), SIGUSR1);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(none);
    RUN(one_for_each_peer_in_use);
    RUN(one_for_each_peer_on_another_node);
    RUN(signals_stay_with_the_program);
    int status = test_finish();
    CHECK_EQ(await_connections(0).ports, 0);
    return status;
}
