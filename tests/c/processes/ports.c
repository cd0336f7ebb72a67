/* Ports and names within one job of three ranks (11.9). */
#include "p2p.h"

#define NO_INFO MPI_INFO_NULL
#define SELF MPI_COMM_SELF

static char port[MPI_MAX_PORT_NAME];

static void open_port_at_rank_0(void)
{
    if (world_rank == 0)
        MPI_Open_port(NO_INFO, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
}

static void clients_queue_at_a_port(void)
{
    MPI_Comm inter;
    int sum = 0, other;
    open_port_at_rank_0();
    for (int i = 0; i < (world_rank == 0 ? 2 : 1); i++) {
        (world_rank == 0 ? MPI_Comm_accept : MPI_Comm_connect)(port, NO_INFO, 0, SELF, &inter);
        MPI_Allreduce(&world_rank, &other, 1, MPI_INT, MPI_SUM, inter);
        sum += other;
        MPI_Comm_disconnect(&inter);
    }
    CHECK_EQ(sum, world_rank == 0 ? 3 : 0);
    if (world_rank == 0)
        MPI_Close_port(port);
}

static void a_client_that_gave_up_is_passed_over(void)
{
    MPI_Comm inter;
    MPI_Info brief;
    int other;
    test_return_errors();
    MPI_Info_create(&brief);
    MPI_Info_set(brief, "timeout", "0.05");
    open_port_at_rank_0();
    if (world_rank == 1)
        CHECK_ERROR(MPI_Comm_connect(port, brief, 0, SELF, &inter), MPI_ERR_PORT, "0.05 s");
    MPI_Barrier(WORLD);
    if (world_rank != 1) {
        (world_rank == 0 ? MPI_Comm_accept : MPI_Comm_connect)(port, NO_INFO, 0, SELF, &inter);
        MPI_Allreduce(&world_rank, &other, 1, MPI_INT, MPI_SUM, inter);
        CHECK_EQ(other, 2 - world_rank);
        MPI_Comm_disconnect(&inter);
    }
    if (world_rank == 0) {
        CHECK_ERROR(MPI_Comm_accept(port, brief, 0, SELF, &inter), MPI_ERR_PORT, "0.05 s");
        MPI_Close_port(port);
    }
    MPI_Info_free(&brief);
}

static void a_client_does_not_wait_for_ever(void)
{
    MPI_Comm inter;
    test_return_errors();
    open_port_at_rank_0();
    if (world_rank == 1 && getenv("WEFT_CONNECT_TIMEOUT"))
        CHECK_ERROR(MPI_Comm_connect(port, NO_INFO, 0, SELF, &inter), MPI_ERR_PORT, "within 3 s");
}

static void bad_ports_are_refused(void)
{
    MPI_Comm clients, inter;
    test_return_errors();
    MPI_Comm_split(WORLD, world_rank > 0, 0, &clients);
    CHECK_ERROR(MPI_Comm_connect("nonsense", NO_INFO, 0, WORLD, &inter), MPI_ERR_PORT, "nonsense");
    open_port_at_rank_0();
    if (world_rank == 0) {
        MPI_Close_port(port);
        CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT);
    } else {
        CHECK_ERROR(MPI_Comm_connect(port, NO_INFO, 1, clients, &inter), MPI_ERR_PORT, "closed");
    }
    CHECK_ERROR(MPI_Comm_accept(port, NO_INFO, 0, clients, &inter), MPI_ERR_PORT, "has open");
    CHECK_ERROR(MPI_Comm_join(0, &inter), MPI_ERR_ARG, "non-socket");
    MPI_Comm_free(&clients);
}

static void names_last_until_they_are_unpublished(void)
{
    const char *service = "../a service/";
    char found[MPI_MAX_PORT_NAME];
    test_return_errors();
    open_port_at_rank_0();
    if (world_rank == 0) {
        CHECK_EQ(MPI_Publish_name(service, NO_INFO, port), MPI_SUCCESS);
        CHECK_ERROR(MPI_Publish_name(service, NO_INFO, port), MPI_ERR_SERVICE, "already");
        CHECK_ERROR(MPI_Unpublish_name(service, NO_INFO, "other"), MPI_ERR_SERVICE, service);
    }
    MPI_Barrier(WORLD);
    CHECK_EQ(MPI_Lookup_name(service, NO_INFO, found), MPI_SUCCESS);
    CHECK_TEXT(found, port);
    MPI_Barrier(WORLD);
    if (world_rank == 0)
        CHECK_EQ(MPI_Unpublish_name(service, NO_INFO, port), MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK_ERROR(MPI_Lookup_name(service, NO_INFO, found), MPI_ERR_NAME, service);
    /* MPI_Finalize takes this one away. */
    MPI_Publish_name("forgotten", NO_INFO, port);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(clients_queue_at_a_port);
    RUN(a_client_that_gave_up_is_passed_over);
    RUN(a_client_does_not_wait_for_ever);
    RUN(bad_ports_are_refused);
    RUN(names_last_until_they_are_unpublished);
    return test_finish();
}
