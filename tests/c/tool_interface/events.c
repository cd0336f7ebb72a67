/* Events (16.3.8). */
#include "p2p.h"

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

struct log {
    MPI_T_event_registration registration;
    long events, dropped, ends;
    uint64_t elements[2];
    MPI_Count time;
};

static void on_event(MPI_T_event_instance event, MPI_T_event_registration registration,
                     MPI_T_cb_safety safety, void *data)
{
    struct log *log = data;
    uint64_t bytes;
    int source = -1;
    CHECK(registration == log->registration && !log->ends);
    OK(MPI_T_event_copy(event, log->elements));
    OK(MPI_T_event_read(event, 1, &bytes));
    OK(MPI_T_event_get_timestamp(event, &log->time));
    OK(MPI_T_event_get_source(event, &source));
    CHECK(bytes == log->elements[1] && source == 0);
    log->events++;
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                       MPI_T_cb_safety safety, void *data)
{
    ((struct log *)data)->dropped += count;
}

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data)
{
    ((struct log *)data)->ends++;
}

static void listen_to(const char *name, struct log *log)
{
    int index;
    OK(MPI_T_event_get_index(name, &index));
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &log->registration));
    OK(MPI_T_event_register_callback(log->registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL,
                                     log, on_event));
    OK(MPI_T_event_set_dropped_handler(log->registration, on_dropped));
}

static void stop_listening(struct log *log)
{
    OK(MPI_T_event_handle_free(log->registration, log, on_free));
    CHECK_EQ(log->ends, 1);
}

static struct log connections;

static void a_tool_can_listen_from_before_init(void)
{
    signal_rank(1 - world_rank);
    await_rank(1 - world_rank);
    stop_listening(&connections);
    CHECK_EQ(connections.events, 1);
    CHECK_EQ(connections.elements[0], 1 - world_rank);
}

static void callbacks_run_as_the_program_communicates(void)
{
    struct log log = {0};
    MPI_Count before, after;
    listen_to("message_offered", &log);
    OK(MPI_T_source_get_timestamp(0, &before));
    if (world_rank == 0) {
        send_pattern(OFFERED, 1, 0);
        OK(MPI_T_source_get_timestamp(0, &after));
        CHECK(log.events == 1 && log.elements[0] == 1 && log.elements[1] == OFFERED);
        CHECK(before <= log.time && log.time <= after);
    } else {
        receive_pattern(OFFERED, 0, 0);
    }
    stop_listening(&log);
    (world_rank == 0 ? send_pattern : receive_pattern)(OFFERED, 1 - world_rank, 0);
    CHECK_EQ(log.events, world_rank == 0);
    CHECK_EQ(MPI_T_event_handle_free(log.registration, &log, on_free), MPI_T_ERR_INVALID_HANDLE);
}

static void each_event_of_a_flood_is_delivered_or_counted(void)
{
    enum { MESSAGES = 6000 };
    static MPI_Request requests[MESSAGES];
    struct log log = {0};
    listen_to("message_offered", &log);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Issend(NULL, 0, MPI_BYTE, 1 - world_rank, 0, WORLD, &requests[i]);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Recv(NULL, 0, MPI_BYTE, 1 - world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    stop_listening(&log);
    CHECK_EQ(log.events + log.dropped, MESSAGES);
}

static void elements_are_described(void)
{
    MPI_Datatype types[3] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Aint places[3];
    MPI_T_enum names;
    char name[16];
    int count = 3, length = sizeof name;
    OK(MPI_T_event_get_info(0, NULL, NULL, NULL, types, places, &count, &names, NULL, NULL, NULL,
                            NULL));
    CHECK(count == 2 && types[1] == MPI_UINT64_T && types[2] == MPI_INT && places[1] == 8);
    OK(MPI_T_enum_get_item(names, 1, &count, name, &length));
    CHECK_TEXT(name, "bytes");
}

int main(int argc, char **argv)
{
    int provided;
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    listen_to("peer_connected", &connections);
    test_init(argc, argv);
    RUN(a_tool_can_listen_from_before_init);
    RUN(callbacks_run_as_the_program_communicates);
    RUN(each_event_of_a_flood_is_delivered_or_counted);
    RUN(elements_are_described);
    OK(MPI_T_finalize());
    return test_finish();
}
