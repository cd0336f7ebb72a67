/* Probes and matched probes (3.8.1 to 3.8.3). */
#include "p2p.h"

static void probe_describes_and_leaves_the_message(void)
{
    FOR_EACH_SIZE(bytes) {
        if (world_rank == 0) {
            send_pattern(bytes, 1, 7);
            continue;
        }
        MPI_Status status = dirty_status();
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, 0, 7, bytes);
        int found = 0;
        status = dirty_status();
        MPI_Iprobe(0, 7, WORLD, &found, &status);
        CHECK(found);
        CHECK_STATUS(status, 0, 7, bytes);
        receive_pattern(bytes, 0, 7);
    }
}

static void probe_sees_only_what_matches(void)
{
    if (world_rank == 0) {
        send_int(1, 1, 7);
        return;
    }
    int found = 0;
    while (!found)
        MPI_Iprobe(0, 7, WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Iprobe(0, 8, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Iprobe(1, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Message message;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, &message, MPI_STATUS_IGNORE);
    CHECK(!found);
    CHECK_EQ(receive_int(0, 7), 1);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
}

static void posted_receive_hides_its_message(void)
{
    if (world_rank == 0) {
        await_rank(1);
        send_int(1, 1, 1);
        send_int(2, 1, 2);
        return;
    }
    int value;
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, &request);
    signal_rank(0);
    MPI_Probe(0, MPI_ANY_TAG, WORLD, &status);
    CHECK_EQ(status.MPI_TAG, 2);
    CHECK_EQ(receive_int(0, 2), 2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 1);
}

/* Of three messages with one tag, two are claimed, and all are received in reverse. */
static void matched_probe_claims_the_message(void)
{
    FOR_EACH_SIZE(bytes) {
        void *data[3];
        MPI_Request requests[3];
        for (int i = 0; i < 3; i++)
            data[i] = new_pattern(bytes, world_rank == 0 ? i : 99);
        if (world_rank == 0) {
            for (int i = 0; i < 3; i++)
                MPI_Isend(data[i], bytes, MPI_BYTE, 1, 5, WORLD, &requests[i]);
            MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        } else {
            MPI_Message first, second;
            MPI_Status statuses[4] = {dirty_status(), dirty_status(), dirty_status(),
                                      dirty_status()};
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, &statuses[0]);
            for (int found = 0; !found;)
                MPI_Improbe(0, 5, WORLD, &found, &second, &statuses[1]);
            MPI_Recv(data[2], bytes, MPI_BYTE, 0, 5, WORLD, MPI_STATUS_IGNORE);
            MPI_Imrecv(data[1], bytes, MPI_BYTE, &second, &requests[0]);
            MPI_Mrecv(data[0], bytes, MPI_BYTE, &first, &statuses[2]);
            CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
            MPI_Wait(&requests[0], &statuses[3]);
            for (int i = 0; i < 4; i++)
                CHECK_STATUS(statuses[i], 0, 5, bytes);
        }
        for (int i = 0; i < 3; i++) {
            CHECK_PATTERN(data[i], bytes, i);
            free(data[i]);
        }
    }
}

static void source_is_a_rank_of_the_communicator(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -world_rank, &reversed);
    int value = 3;
    if (world_rank == 0) {
        MPI_Ssend(&value, 1, MPI_INT, 0, 0, reversed);
        MPI_Comm_free(&reversed);
        return;
    }
    MPI_Status status;
    MPI_Message message;
    MPI_Probe(MPI_ANY_SOURCE, 0, reversed, &status);
    CHECK_EQ(status.MPI_SOURCE, 1);
    MPI_Mprobe(1, 0, reversed, &message, &status);
    CHECK_EQ(status.MPI_SOURCE, 1);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
    CHECK_EQ(status.MPI_SOURCE, 1);
    MPI_Comm_free(&reversed);
}

static void null_process(void)
{
    MPI_Status statuses[6];
    for (int i = 0; i < LENGTH(statuses); i++)
        statuses[i] = dirty_status();
    int found = 0, value = 7;
    MPI_Probe(MPI_PROC_NULL, 0, WORLD, &statuses[0]);
    MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &found, &statuses[1]);
    CHECK(found);

    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &statuses[2]);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[3]);
    CHECK(message == MPI_MESSAGE_NULL);

    MPI_Request request;
    MPI_Improbe(MPI_PROC_NULL, 0, WORLD, &found, &message, &statuses[4]);
    CHECK(found && message == MPI_MESSAGE_NO_PROC);
    MPI_Imrecv(&value, 1, MPI_INT, &message, &request);
    MPI_Wait(&request, &statuses[5]);
    CHECK(message == MPI_MESSAGE_NULL && value == 7);
    for (int i = 0; i < LENGTH(statuses); i++)
        CHECK_NULL_STATUS(statuses[i]);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(world_size, 2);
    RUN(probe_describes_and_leaves_the_message);
    RUN(probe_sees_only_what_matches);
    RUN(posted_receive_hides_its_message);
    RUN(matched_probe_claims_the_message);
    RUN(source_is_a_rank_of_the_communicator);
    RUN(null_process);
    return test_finish();
}
