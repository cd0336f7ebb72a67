/* Lists of thousands of requests, which are searched in another way than short ones (3.7.5). */
#include "p2p.h"

enum { COUNT = 5000, LISTS = 2, STEPS = AMOUNT(3000, 300) };
enum state { IDLE, POSTED, SENT };
enum way { WAITANY, TESTANY, GET_STATUS_ANY, WAITSOME, TESTSOME, WAIT, WAYS };

static struct list {
    MPI_Request requests[COUNT];
    enum state states[COUNT];
    int values[COUNT], count, first_tag, sent;
} lists[LISTS] = {{.count = COUNT}, {.count = COUNT / 2, .first_tag = COUNT}};

static uint64_t seed = 1;

static bool is_persistent(int index)
{
    return index % 7 == 0;
}

static void post(struct list *list, int index, int source)
{
    MPI_Request *request = &list->requests[index];
    int *value = &list->values[index], tag = list->first_tag + index;
    *value = -1;
    if (!is_persistent(index))
        MPI_Irecv(value, 1, MPI_INT, source, tag, WORLD, request);
    else if (*request == MPI_REQUEST_NULL)
        MPI_Recv_init(value, 1, MPI_INT, source, tag, WORLD, request);
    if (is_persistent(index))
        MPI_Start(request);
    list->states[index] = POSTED;
}

static void open_list(struct list *list, int source)
{
    for (int i = 0; i < list->count; i++) {
        list->requests[i] = MPI_REQUEST_NULL;
        post(list, i, source);
    }
}

static void close_list(struct list *list)
{
    int index, found, indices[COUNT];
    MPI_Waitany(list->count, list->requests, &index, MPI_STATUS_IGNORE);
    MPI_Testsome(list->count, list->requests, &found, indices, MPI_STATUSES_IGNORE);
    CHECK(index == MPI_UNDEFINED && found == MPI_UNDEFINED);
    for (int i = 0; i < list->count; i++)
        if (is_persistent(i))
            MPI_Request_free(&list->requests[i]);
}

static void note_sent(struct list *list, int index)
{
    list->states[index] = SENT;
    list->sent++;
}

static void send_to_self(struct list *list, int index)
{
    MPI_Ssend(&index, 1, MPI_INT, world_rank, list->first_tag + index, WORLD);
    note_sent(list, index);
}

/* Gives the number of requests that one call completed, or MPI_UNDEFINED. */
static int complete(struct list *list, enum way way)
{
    static MPI_Status statuses[COUNT];
    int indices[COUNT], found = 1, flag = 1;
    if (way == WAITANY) {
        MPI_Waitany(list->count, list->requests, indices, statuses);
    } else if (way == TESTANY) {
        MPI_Testany(list->count, list->requests, indices, &flag, statuses);
    } else if (way == GET_STATUS_ANY) {
        MPI_Request_get_status_any(list->count, list->requests, indices, &flag, statuses);
    } else if (way == WAITSOME) {
        MPI_Waitsome(list->count, list->requests, &found, indices, statuses);
    } else if (way == TESTSOME) {
        MPI_Testsome(list->count, list->requests, &found, indices, statuses);
    } else {
        for (indices[0] = 0; list->states[indices[0]] != SENT;)
            indices[0]++;
    }
    if (!flag)
        return 0;
    if (way == WAIT || way == GET_STATUS_ANY)
        MPI_Wait(&list->requests[indices[0]], statuses);
    for (int i = 0; i < found; i++) {
        int index = indices[i];
        CHECK(index >= 0 && index < list->count && list->states[index] == SENT);
        CHECK_EQ(list->values[index], index);
        CHECK_EQ(statuses[i].MPI_TAG, list->first_tag + index);
        CHECK_EQ(list->requests[index] != MPI_REQUEST_NULL, is_persistent(index));
        list->states[index] = IDLE;
        list->sent--;
    }
    return found;
}

/* A rank that is its own sender knows what each call must find. */
static void two_lists_change_between_calls(void)
{
    for (int i = 0; i < LISTS; i++)
        open_list(&lists[i], world_rank);
    for (int step = 0; step < STEPS; step++) {
        struct list *list = &lists[next_random(&seed) % LISTS];
        for (int changes = next_random(&seed) % 4; changes > 0; changes--) {
            int index = next_random(&seed) % list->count;
            if (list->states[index] == IDLE)
                post(list, index, world_rank);
            if (list->states[index] == POSTED && next_random(&seed) % 4)
                send_to_self(list, index);
        }
        enum way way = next_random(&seed) % WAYS;
        int sent = list->sent;
        if (sent > 0 || (way != WAITANY && way != WAITSOME && way != WAIT))
            CHECK_EQ(complete(list, way), way == WAITSOME || way == TESTSOME ? sent : sent > 0);
    }
    for (struct list *list = lists; list < lists + LISTS; list++) {
        for (int i = 0; i < list->count; i++)
            if (list->states[i] == POSTED)
                send_to_self(list, i);
        while (list->sent > 0)
            complete(list, TESTANY);
        close_list(list);
    }
}

/* Here the calls really wait, and messages come in the middle of a search. */
static void another_rank_sends_in_bursts(void)
{
    enum { STRIDE = 1237, BURST = AMOUNT(100, 1000) };
    struct list *list = &lists[0];
    for (enum way way = WAITANY; way < WAIT && world_rank < 2; way++) {
        if (world_rank == 0)
            open_list(list, 1);
        for (int i = 0; i < COUNT; i++) {
            int index = i * STRIDE % COUNT;
            if (world_rank == 1) {
                if (i % BURST == 0)
                    await_rank(0);
                send_int(index, 0, index);
                continue;
            }
            note_sent(list, index);
            if (list->sent == BURST)
                for (signal_rank(1); list->sent > 0;)
                    complete(list, way);
        }
        if (world_rank == 0)
            close_list(list);
    }
}

static void a_bad_handle_among_pending_ones_is_an_error(void)
{
    struct list *list = &lists[0];
    int index, flag;
    test_return_errors();
    open_list(list, world_rank);
    MPI_Request *place = &list->requests[COUNT / 2], good = *place;
    memset(place, 0x55, sizeof *place);
    CHECK_ERROR(MPI_Waitany(COUNT, list->requests, &index, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Testall(COUNT, list->requests, &flag, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    *place = good;
    for (int i = 0; i < COUNT - 1; i++)
        MPI_Cancel(&list->requests[i]);
    MPI_Testall(COUNT, list->requests, &flag, MPI_STATUSES_IGNORE);
    CHECK(!flag);
    MPI_Cancel(&list->requests[COUNT - 1]);
    for (flag = 0; !flag;)
        MPI_Testall(COUNT, list->requests, &flag, MPI_STATUSES_IGNORE);
    close_list(list);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(two_lists_change_between_calls);
    RUN(another_rank_sends_in_bursts);
    RUN(a_bad_handle_among_pending_ones_is_an_error);
    return test_finish();
}
