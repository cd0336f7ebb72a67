/* Control and performance variables, and categories (16.3). */
#include "p2p.h"

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

static MPI_T_pvar_session session;

static MPI_T_cvar_handle control(const char *name)
{
    MPI_T_cvar_handle handle;
    int index, count;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK_EQ(count, 4096);
    return handle;
}

static MPI_T_pvar_handle meter(const char *name, int class)
{
    MPI_T_pvar_handle handle;
    int index, count;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    CHECK_EQ(count, 1);
    return handle;
}

static unsigned long long value(MPI_T_pvar_handle handle)
{
    unsigned long long value = -1;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void before_init(void)
{
    char text[4096];
    int number;
    CHECK_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &number));
    MPI_T_cvar_handle limit = control("WEFT_UNEXPECTED_LIMIT");
    OK(MPI_T_cvar_read(limit, text));
    CHECK_TEXT(text, "24M");
    CHECK_EQ(MPI_T_cvar_write(limit, "plenty"), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_write(limit, "64K"));
    MPI_T_cvar_handle stale = limit;
    OK(MPI_T_cvar_handle_free(&limit));
    CHECK(limit == MPI_T_CVAR_HANDLE_NULL);
    CHECK_EQ(MPI_T_cvar_read(stale, text), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_session_create(&session));
}

static void levels_follow_the_queues(void)
{
    MPI_T_pvar_handle posted = meter("posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle unexpected = meter("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_Request requests[3];
    int got[3];
    if (world_rank == 0) {
        for (int i = 0; i < 3; i++)
            MPI_Irecv(&got[i], 1, MPI_INT, 1, i, WORLD, &requests[i]);
        CHECK_EQ(value(posted), 3);
        signal_rank(1);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        await_rank(1);
        CHECK_EQ(value(posted), 0);
        CHECK_EQ(value(unexpected), 2);
        CHECK(receive_int(1, 3) == 3 && receive_int(1, 4) == 4);
        CHECK_EQ(value(unexpected), 0);
        signal_rank(1);
    } else {
        await_rank(0);
        for (int i = 0; i < 5; i++)
            send_int(i, 0, i);
        signal_rank(0);
        await_rank(0);
    }
    CHECK_EQ(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQ(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
}

static void pass_long_message(void)
{
    (world_rank == 0 ? send_pattern : receive_pattern)(OFFERED, 1 - world_rank, 1);
}

static void sums_count_while_started(void)
{
    MPI_T_pvar_handle offers = meter("offered_messages", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle fetched = meter("fetched_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle streamed = meter("streamed_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle eager = meter("eager_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE);
    pass_long_message();
    CHECK_EQ(value(offers), 0);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    pass_long_message();
    OK(MPI_T_pvar_stop(session, offers));
    pass_long_message();
    CHECK_EQ(value(offers), world_rank == 0);
    CHECK_EQ(value(fetched) + value(streamed), world_rank == 0 ? 0 : 2 * OFFERED);

    /* More than the credit that a sender starts with. */
    unsigned long long number = 5;
    OK(MPI_T_pvar_write(session, eager, &number));
    for (int i = 0; i < 1000; i++) {
        char bytes[1920];
        MPI_Sendrecv_replace(bytes, sizeof bytes, MPI_BYTE, 1 - world_rank, 0, 1 - world_rank, 0,
                             WORLD, MPI_STATUS_IGNORE);
    }
    OK(MPI_T_pvar_readreset(session, eager, &number));
    CHECK_EQ(number, 5 + 1000 * (1920 + 80));
    CHECK_EQ(value(eager), 0);
}

static void a_written_setting_takes_effect(void)
{
    enum { MESSAGES = 1000 };
    static char data[1000], text[4096];
    MPI_T_cvar_handle limit = control("WEFT_UNEXPECTED_LIMIT");
    CHECK_EQ(MPI_T_cvar_write(limit, "1M"), MPI_T_ERR_CVAR_SET_NEVER);
    OK(MPI_T_cvar_read(limit, text));
    CHECK_TEXT(text, "64K");

    /* This would fit the default limit. */
    MPI_T_pvar_handle held_off = meter("senders_held_off", MPI_T_PVAR_CLASS_COUNTER);
    MPI_Request requests[MESSAGES];
    OK(MPI_T_pvar_start(session, held_off));
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(data, sizeof data, MPI_BYTE, 1 - world_rank, 0, WORLD, &requests[i]);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 1 - world_rank, 1, NULL, 0, MPI_BYTE, 1 - world_rank, 1, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_EQ(value(held_off), 1);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Recv(text, sizeof data, MPI_BYTE, 1 - world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
}

static void categories_hold_everything_once(void)
{
    int root, parts[8], count, found[3] = {0}, all[3], own[3];
    OK(MPI_T_category_get_index("weft", &root));
    OK(MPI_T_category_get_info(root, NULL, NULL, NULL, NULL, NULL, NULL, &count));
    OK(MPI_T_category_get_categories(root, LENGTH(parts), parts));
    for (int i = 0; i < count; i++) {
        OK(MPI_T_category_get_info(parts[i], NULL, NULL, NULL, NULL, &own[0], &own[1], NULL));
        OK(MPI_T_category_get_num_events(parts[i], &own[2]));
        for (int kind = 0; kind < 3; kind++)
            found[kind] += own[kind];
    }
    OK(MPI_T_cvar_get_num(&all[0]));
    OK(MPI_T_pvar_get_num(&all[1]));
    OK(MPI_T_event_get_num(&all[2]));
    CHECK(!memcmp(found, all, sizeof all));

    char name[3];
    int length = sizeof name;
    OK(MPI_T_category_get_info(root, name, &length, NULL, NULL, NULL, NULL, NULL));
    CHECK(!strcmp(name, "we") && length == sizeof "weft");
}

static void mistakes_are_returned(void)
{
    MPI_T_pvar_session other;
    MPI_T_pvar_handle sleeps = meter("sleeps", MPI_T_PVAR_CLASS_COUNTER);
    int index;
    CHECK_EQ(MPI_T_cvar_get_index("WEFT_NOTHING", &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_pvar_get_index("sleeps", MPI_T_PVAR_CLASS_LEVEL, &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_category_get_num_events(-1, &index), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQ(MPI_T_pvar_get_num(NULL), MPI_T_ERR_INVALID);
    OK(MPI_T_pvar_session_create(&other));
    CHECK_EQ(MPI_T_pvar_start(other, sleeps), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_session_free(&other));
    CHECK_EQ(MPI_T_pvar_start(other, sleeps), MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_pvar_handle_free(session, &sleeps));
    CHECK(sleeps == MPI_T_PVAR_HANDLE_NULL);
}

int main(int argc, char **argv)
{
    before_init();
    test_init(argc, argv);
    RUN(levels_follow_the_queues);
    RUN(sums_count_while_started);
    RUN(a_written_setting_takes_effect);
    RUN(categories_hold_everything_once);
    RUN(mistakes_are_returned);
    int result = test_finish();
    CHECK_EQ(value(meter("posted_receives", MPI_T_PVAR_CLASS_LEVEL)), 0);
    OK(MPI_T_pvar_session_free(&session));
    OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return result;
}
