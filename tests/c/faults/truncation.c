/* A message longer than its receive is an error that says what happened and harms nothing. */
#include "p2p.h"
#include "single_copy.h"

enum { TAG = 4321 };
enum form { BLOCKING, POSTED_FIRST, ARRIVED_FIRST, MATCHED, FORMS };

static int receive_in_form(enum form form, void *data, int room, MPI_Status *status)
{
    MPI_Request request;
    MPI_Message message;
    if (form == POSTED_FIRST)
        MPI_Irecv(data, room, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    signal_rank(1);
    switch (form) {
    case POSTED_FIRST:
        return MPI_Wait(&request, status);
    case MATCHED:
        MPI_Mprobe(1, TAG, WORLD, &message, MPI_STATUS_IGNORE);
        return MPI_Mrecv(data, room, MPI_BYTE, &message, status);
    case ARRIVED_FIRST:
        MPI_Probe(1, TAG, WORLD, MPI_STATUS_IGNORE);
        return MPI_Recv(data, room, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, status);
    default:
        return MPI_Recv(data, room, MPI_BYTE, 1, TAG, WORLD, status);
    }
}

static void truncate_once(enum form form, int sent, int room)
{
    if (world_rank == 1) {
        await_rank(0);
        send_pattern(sent, 0, TAG);
        send_int(sent, 0, TAG);
        return;
    }
    char *data = calloc(sent, 1), sent_text[32], room_text[32];
    fill_pattern(data + room, sent - room, 9);
    snprintf(sent_text, sizeof sent_text, "message of %d bytes", sent);
    snprintf(room_text, sizeof room_text, "buffer of %d bytes", room);
    MPI_Status status = dirty_status();
    CHECK_ERROR(receive_in_form(form, data, room, &status), MPI_ERR_TRUNCATE, sent_text, room_text,
                "source 1", "tag 4321");
    CHECK(status.MPI_SOURCE == 1 && status.MPI_TAG == TAG);
    CHECK_PATTERN(data + room, sent - room, 9);
    CHECK_EQ(receive_int(1, TAG), sent);
    free(data);
}

static void every_size_and_form(void)
{
    test_return_errors();
    FOR_EACH_SIZE(sent)
        for (enum form form = BLOCKING; sent > 0 && form < FORMS; form++) {
            truncate_once(form, sent, 0);
            truncate_once(form, sent, sent / 3);
            truncate_once(form, sent, sent - 1);
        }
}

static void waitall_says_which_request_failed(void)
{
    test_return_errors();
    int mine[2] = {5, 6}, got[4] = {0};
    MPI_Request requests[2];
    MPI_Status statuses[2] = {dirty_status(), dirty_status()};
    MPI_Irecv(&got[0], 2, MPI_INT, left_rank(), 0, WORLD, &requests[0]);
    MPI_Irecv(&got[2], 1, MPI_INT, left_rank(), 1, WORLD, &requests[1]);
    MPI_Ssend(mine, 2, MPI_INT, right_rank(), 0, WORLD);
    MPI_Ssend(mine, 2, MPI_INT, right_rank(), 1, WORLD);
    MPI_Barrier(WORLD);
    CHECK_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK(got[0] == 5 && got[1] == 6 && got[3] == 0);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
}

static void message_to_self(void)
{
    test_return_errors();
    int mine[2] = {5, 6}, got[2] = {0};
    CHECK_ERROR(MPI_Sendrecv(mine, 2, MPI_INT, 0, 0, got, 1, MPI_INT, 0, 0, MPI_COMM_SELF,
                             MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    CHECK_EQ(got[1], 0);
}

int main(int argc, char **argv)
{
    test_init_denying_single_copy(argc, argv);
    CHECK_EQ(world_size, 2);
    RUN(every_size_and_form);
    RUN(waitall_says_which_request_failed);
    RUN(message_to_self);
    return test_finish();
}
