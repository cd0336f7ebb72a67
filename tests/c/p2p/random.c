/* A seeded workload of messages between all ranks, in every mode, size and layout at once.
 * Every rank draws the same list of messages and plays its own part in it. */
#include "p2p.h"
#include "single_copy.h"

enum { ROUNDS = AMOUNT(25, 1), MESSAGES = 200, TAGS = 3, COMMS = 2 };
enum send_kind { STANDARD, SYNCHRONOUS, BUFFERED, SEND_KINDS };
enum receive_kind { POSTED, BLOCKING, PROBED, MATCHED, RECEIVE_KINDS };

struct message {
    int from, to, tag, bytes;
    MPI_Comm comm;
    enum send_kind send_kind;
    enum receive_kind receive_kind;
    /* A strided side has the message in the even bytes of its buffer. */
    bool send_strided, receive_strided;
    uint32_t seed;
    char *outgoing, *incoming;
};

static MPI_Comm comms[COMMS];
static MPI_Datatype even_bytes;

static struct message draw_message(uint64_t *random)
{
    struct message message = {0};
    message.from = next_random(random) % world_size;
    message.to = next_random(random) % world_size;
    message.tag = next_random(random) % TAGS;
    int magnitude = next_random(random) % 20;
    message.bytes = next_random(random) % (1 << magnitude);
    message.comm = comms[next_random(random) % COMMS];
    message.send_kind = next_random(random) % SEND_KINDS;
    message.receive_kind = next_random(random) % RECEIVE_KINDS;
    message.send_strided = next_random(random) % 5 == 0;
    message.receive_strided = next_random(random) % 5 == 0;
    message.seed = next_random(random);
    return message;
}

static void start_send(struct message *message, MPI_Request *request)
{
    char *data = message->outgoing = calloc(2, message->bytes + 1);
    fill_pattern(data, message->bytes, message->seed);
    for (int i = message->bytes - 1; message->send_strided && i > 0; i--)
        data[2 * i] = data[i];
    __typeof__(MPI_Isend) *sends[SEND_KINDS] = {MPI_Isend, MPI_Issend, MPI_Ibsend};
    sends[message->send_kind](data, message->bytes, message->send_strided ? even_bytes : MPI_BYTE,
                              message->to, message->tag, message->comm, request);
}

/* A receive may block, since its sender starts it without waiting for any later message. */
static void start_receive(struct message *message, MPI_Request *request)
{
    char *data = message->incoming = calloc(2, message->bytes + 1);
    MPI_Datatype type = message->receive_strided ? even_bytes : MPI_BYTE;
    /* Receives are posted in sending order, so a wildcard tag still finds this message. */
    int from = message->from, tag = message->seed % 4 ? message->tag : MPI_ANY_TAG;
    MPI_Status status = dirty_status();
    MPI_Message matched;
    switch (message->receive_kind) {
    case BLOCKING:
        MPI_Recv(data, message->bytes, type, from, tag, message->comm, &status);
        break;
    case PROBED:
        MPI_Probe(from, tag, message->comm, &status);
        MPI_Irecv(data, message->bytes, type, from, tag, message->comm, request);
        break;
    case MATCHED:
        MPI_Mprobe(from, tag, message->comm, &matched, &status);
        MPI_Imrecv(data, message->bytes, type, &matched, request);
        break;
    default:
        MPI_Irecv(data, message->bytes, type, from, tag, message->comm, request);
        return;
    }
    CHECK_STATUS(status, from, message->tag, message->bytes);
}

static void check_received(struct message *message)
{
    char *data = message->incoming;
    for (int i = 0; message->receive_strided && i < message->bytes; i++) {
        CHECK_EQ(data[2 * i + 1], 0);
        data[i] = data[2 * i];
    }
    CHECK_PATTERN(data, message->bytes, message->seed);
}

static void play_round(uint64_t random)
{
    struct message messages[MESSAGES];
    MPI_Request sends[MESSAGES], receives[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        messages[i] = draw_message(&random);
        sends[i] = receives[i] = MPI_REQUEST_NULL;
        if (messages[i].from == world_rank)
            start_send(&messages[i], &sends[i]);
        if (messages[i].to == world_rank)
            start_receive(&messages[i], &receives[i]);
    }
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    /* A completed send's buffer is the program's again. */
    for (int i = 0; i < MESSAGES; i++)
        if (messages[i].outgoing)
            memset(messages[i].outgoing, 0, messages[i].bytes);
    MPI_Waitall(MESSAGES, receives, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        if (messages[i].incoming)
            check_received(&messages[i]);
        free(messages[i].outgoing);
        free(messages[i].incoming);
    }
}

static void random_messages(void)
{
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &even_bytes);
    MPI_Type_commit(&even_bytes);
    int size = 1 << 28;
    void *buffer = malloc(size);
    MPI_Buffer_attach(buffer, size);
    for (int round = 0; round < ROUNDS; round++)
        play_round(1000 * world_size + round);
    MPI_Buffer_detach(&buffer, &size);
    free(buffer);
    MPI_Type_free(&even_bytes);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

int main(int argc, char **argv)
{
    test_init_denying_single_copy(argc, argv);
    RUN(random_messages);
    return test_finish();
}
