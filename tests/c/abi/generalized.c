/* Generalized requests. */
#include "check.h"

struct calls {
    int queries, frees, cancels, query_result;
};

static int query(void *state, MPI_Status *status)
{
    struct calls *calls = state;
    calls->queries++;
    MPI_Status_set_elements(status, MPI_INT, 3);
    MPI_Status_set_cancelled(status, calls->cancels > 0);
    status->MPI_TAG = 9;
    return calls->query_result;
}

static int release(void *state)
{
    ((struct calls *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    ((struct calls *)state)->cancels += !complete;
    return MPI_SUCCESS;
}

static void the_query_callback_fills_the_status(void)
{
    struct calls calls = {0};
    MPI_Request request;
    MPI_Status status;
    int done, count, cancelled;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    MPI_Test(&request, &done, &status);
    CHECK(!done);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    CHECK(done && calls.queries == 1 && calls.frees == 0);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(status.MPI_TAG == 9 && count == 3 && cancelled && calls.frees == 1);
}

static void a_freed_request_lasts_until_it_is_complete(void)
{
    struct calls calls = {0};
    MPI_Request request, copy;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    copy = request;
    MPI_Request_free(&request);
    CHECK_EQ(calls.frees, 0);
    MPI_Grequest_complete(copy);
    CHECK(calls.frees == 1 && calls.queries == 0);
}

static void a_callbacks_error_reaches_its_status(void)
{
    struct calls calls[2] = {{0}, {.query_result = MPI_ERR_IO}};
    MPI_Request requests[2];
    MPI_Status statuses[2] = {{.MPI_ERROR = -1}, {.MPI_ERROR = -1}};
    test_return_errors();
    for (int i = 0; i < 2; i++) {
        MPI_Grequest_start(query, release, cancel, &calls[i], &requests[i]);
        MPI_Grequest_complete(requests[i]);
    }
    CHECK_EQ(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_EQ(statuses[1].MPI_ERROR, MPI_ERR_IO);
    CHECK_EQ(calls[1].frees, 1);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(the_query_callback_fills_the_status);
    RUN(a_freed_request_lasts_until_it_is_complete);
    RUN(a_callbacks_error_reaches_its_status);
    return test_finish();
}
