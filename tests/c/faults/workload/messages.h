/* Point-to-point rounds. Both ends draw a message's length, tag and contents from the pair's seed;
 * each draws its call and its layout on its own. */
#ifndef MESSAGES_H
#define MESSAGES_H

#include "completion.h"

enum { WINDOW = MOST_REQUESTS / 4, GUARD = 16, GAP = 0xee, OFFSETS = 1 << 16 };
/* A stream stops growing at LONGEST bytes, a layout takes up to three times that, and a round has
 * two streams each way. */
enum { STREAM_BYTES = 2 * LONGEST + WINDOW * 2 * GUARD, ARENA = 4 * 3 * STREAM_BYTES };

struct message {
    int peer, tag, length;
    const char *contents;
};

/* A message in memory: blocks with gaps between them, and a guard after the last. */
struct transfer {
    struct message message;
    char *place;
    int block, stride, span;
    bool is_send, is_persistent;
};

static long long messages_sent, messages_received;
static char *noise, *arena, *arena_end;
static uint64_t own_choices;
static struct transfer pending[MOST_REQUESTS];
static MPI_Request requests[MOST_REQUESTS];
static int pending_count;

static inline void prepare_messages(uint64_t seed)
{
    noise = new_pattern(LONGEST + OFFSETS, seed);
    arena_end = arena = new_pattern(ARENA, 0);
    own_choices = fork_seed(&seed, world_rank);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
}

/* The messages from one rank to another. A tag tells the sender, so any source means only that. */
static inline int plan_stream(uint64_t seed, int from, int peer, bool is_short, bool unique_tags,
                              struct message *stream)
{
    int count = 0, wanted = is_short ? WINDOW - below(&seed, 64) : 1 + below(&seed, 24);
    for (int bytes = 0; count < wanted && bytes < LONGEST; bytes += stream[count++].length) {
        int shift = is_short ? 7 : below(&seed, 8) ? 16 : LONGEST_SHIFT;
        struct message *next = &stream[count];
        next->peer = peer;
        next->tag = from * WINDOW + (unique_tags ? count : below(&seed, 3));
        next->length = length_near_a_threshold(&seed, shift);
        next->contents = noise + below(&seed, OFFSETS);
    }
    return count;
}

static inline struct transfer lay_out(struct message message, bool is_send)
{
    struct transfer it = {message, arena_end + below(&own_choices, 8), 1, 1, .is_send = is_send};
    if (below(&own_choices, message.length > 128 ? 4 : 64) == 0) {
        int block = 1 << below(&own_choices, 8);
        it.block = message.length % block == 0 ? block : 1;
        it.stride = it.block * (2 + below(&own_choices, 2));
    }
    it.span = message.length / it.block * it.stride;
    arena_end = it.place + it.span + GUARD;
    CHECK(arena_end <= arena + ARENA);
    memset(it.place, GAP, it.span + GUARD);
    if (is_send && it.stride == 1)
        memcpy(it.place, message.contents, message.length);
    for (int i = 0; is_send && it.stride > 1 && i < message.length / it.block; i++)
        memcpy(it.place + i * it.stride, message.contents + i * it.block, it.block);
    return it;
}

static inline MPI_Datatype new_type(const struct transfer *it)
{
    MPI_Datatype block, spaced;
    if (it->stride == 1)
        return MPI_BYTE;
    MPI_Type_contiguous(it->block, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, it->stride, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Type_free(&block);
    return spaced;
}

static inline void check_status(const struct message *message, const MPI_Status *status)
{
    int length;
    MPI_Get_count(status, MPI_BYTE, &length);
    CHECK_EQ(status->MPI_SOURCE, message->peer);
    CHECK_EQ(status->MPI_TAG, message->tag);
    CHECK_EQ(length, message->length);
}

/* Checks a receive. A send's buffer is the program's again, so it is overwritten. */
static inline void conclude(const struct transfer *it, const MPI_Status *status)
{
    if (it->is_send) {
        memset(it->place, 0, it->span);
        messages_sent++;
        return;
    }
    check_status(&it->message, status);
    if (it->stride == 1)
        CHECK(memcmp(it->place, it->message.contents, it->span) == 0);
    for (int i = 0; it->stride > 1 && i < it->message.length / it->block; i++) {
        const char *block = it->place + i * it->stride;
        CHECK(memcmp(block, it->message.contents + i * it->block, it->block) == 0);
        CHECK(block[it->block] == (char)GAP && block[it->stride - 1] == (char)GAP);
    }
    for (int i = 0; i < GUARD; i++)
        CHECK(it->place[it->span + i] == (char)GAP);
    messages_received++;
}

static inline void conclude_pending(int index, const MPI_Status *status)
{
    conclude(&pending[index], status);
    if (pending[index].is_persistent)
        MPI_Request_free(&requests[index]);
    CHECK(requests[index] == MPI_REQUEST_NULL);
}

/* Follows the call that began a transfer, and completed it if it gave no request. */
static inline void begun(struct transfer *it, MPI_Datatype type, MPI_Request request,
                         const MPI_Status *status)
{
    if (type != MPI_BYTE)
        MPI_Type_free(&type);
    if (it->is_persistent)
        MPI_Start(&request);
    if (request == MPI_REQUEST_NULL) {
        conclude(it, status);
    } else {
        pending[pending_count] = *it;
        requests[pending_count++] = request;
    }
}

/* Each kind of round allows the ways of the one before it. */
enum round { SENDS_FIRST, RECEIVES_FIRST, RECEIVES_ARE_POSTED };

static inline void send_somehow(const struct team *team, struct message message, enum round round)
{
    struct transfer it = lay_out(message, true);
    MPI_Datatype type = new_type(&it);
    MPI_Request request = MPI_REQUEST_NULL;
#define ARGUMENTS it.place, message.length / it.block, type, message.peer, message.tag, team->comm
    int way = below(&own_choices, 64);
    if (way == 0)
        MPI_Issend(ARGUMENTS, &request);
    else if (way == 1)
        MPI_Bsend(ARGUMENTS);
    else if (way == 2)
        MPI_Ibsend(ARGUMENTS, &request);
    else if ((it.is_persistent = way == 3))
        MPI_Send_init(ARGUMENTS, &request);
    else if (way == 4 && round >= RECEIVES_FIRST && below(&own_choices, 4) == 0)
        MPI_Ssend(ARGUMENTS);
    else if (way < 32 && round >= RECEIVES_FIRST)
        MPI_Send(ARGUMENTS);
    else if (way < 40 && round == RECEIVES_ARE_POSTED)
        MPI_Rsend(ARGUMENTS);
    else
        MPI_Isend(ARGUMENTS, &request);
#undef ARGUMENTS
    begun(&it, type, request, NULL);
}

/* `source` and `tag` must match no other message. */
static inline void receive_somehow(const struct team *team, struct message message, int source,
                                   int tag, bool may_block)
{
    struct transfer it = lay_out(message, false);
    MPI_Datatype type = new_type(&it);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message matched = MPI_MESSAGE_NULL;
    MPI_Status status;
    int count = message.length / it.block + (it.stride == 1 ? below(&own_choices, GUARD) : 0);
    int probe = may_block ? below(&own_choices, 32) : 4, flag = 0;
    if (probe == 0)
        MPI_Probe(source, tag, team->comm, &status);
    if (probe == 1)
        MPI_Mprobe(source, tag, team->comm, &matched, &status);
    while (probe == 2 && !flag)
        MPI_Iprobe(source, tag, team->comm, &flag, &status);
    while (probe == 3 && !flag)
        MPI_Improbe(source, tag, team->comm, &flag, &matched, &status);
    if (probe < 4)
        check_status(&message, &status);

    bool blocks = may_block && below(&own_choices, 2);
    if (matched != MPI_MESSAGE_NULL && blocks)
        MPI_Mrecv(it.place, count, type, &matched, &status);
    else if (matched != MPI_MESSAGE_NULL)
        MPI_Imrecv(it.place, count, type, &matched, &request);
    else if (blocks)
        MPI_Recv(it.place, count, type, source, tag, team->comm, &status);
    else if ((it.is_persistent = below(&own_choices, 32) == 0))
        MPI_Recv_init(it.place, count, type, source, tag, team->comm, &request);
    else
        MPI_Irecv(it.place, count, type, source, tag, team->comm, &request);
    begun(&it, type, request, &status);
}

static inline void complete_pending(void)
{
    complete(&own_choices, pending_count, requests, conclude_pending);
    pending_count = 0;
    arena_end = arena;
}

/* Receives in the order of sending with any wildcard, or backwards by tag. */
static inline void receive_stream(const struct team *team, const struct message *stream, int count,
                                  bool backwards, bool may_block)
{
    for (int i = 0; i < count; i++) {
        struct message message = stream[backwards ? count - 1 - i : i];
        int wildcard = below(&own_choices, 8);
        receive_somehow(team, message, wildcard == 0 ? MPI_ANY_SOURCE : message.peer,
                        wildcard == 1 && !backwards ? MPI_ANY_TAG : message.tag, may_block);
    }
}

/* Each rank sends a stream to one or two others, which may be itself. */
static inline void exchange(const struct team *team, uint64_t *plan)
{
    static struct message out[2][WINDOW], in[2][WINDOW];
    int out_count[2] = {0}, in_count[2] = {0}, first = below(plan, team->size);
    enum round round = below(plan, 8) == 0 ? RECEIVES_ARE_POSTED : below(plan, 2);
    bool is_short = below(plan, 8) > 0, backwards = below(plan, 8) == 0;
    int streams = 1 + (below(plan, 2) && team->size > 1);
    for (int i = 0; i < streams; i++) {
        int distance = (first + i) % team->size, me = team->rank;
        int to = (me + distance) % team->size, from = (me + team->size - distance) % team->size;
        uint64_t same = *plan;
        out_count[i] = plan_stream(fork_seed(plan, me), me, to, is_short, backwards, out[i]);
        in_count[i] = plan_stream(fork_seed(&same, from), from, from, is_short, backwards, in[i]);
    }
    for (int i = 0; i < streams && round != SENDS_FIRST; i++)
        receive_stream(team, in[i], in_count[i], backwards, false);
    if (round == RECEIVES_ARE_POSTED)
        MPI_Barrier(team->comm);
    for (int nth = 0; nth < WINDOW; nth++)
        for (int i = 0; i < streams; i++)
            if (nth < out_count[i])
                send_somehow(team, out[i][nth], round);
    for (int i = 0; i < streams && round == SENDS_FIRST; i++)
        receive_stream(team, in[i], in_count[i], backwards, true);
    complete_pending();
}

/* All others send to one rank, which takes whatever comes. Each sender's order must hold. */
static inline void funnel(const struct team *team, uint64_t *plan)
{
    int root = below(plan, team->size), is_short = below(plan, 2), left = 0;
    struct {
        struct message stream[WINDOW];
        int count, next;
    } *senders = calloc(team->size, sizeof *senders), *mine = &senders[team->rank];
    for (int rank = 0; rank < team->size; rank++) {
        uint64_t seed = fork_seed(plan, rank);
        int peer = team->rank == root ? rank : root;
        if (rank != root)
            senders[rank].count = plan_stream(seed, rank, peer, is_short, false, senders[rank].stream);
        left += senders[rank].count;
    }
    for (int i = 0; i < mine->count; i++)
        send_somehow(team, mine->stream[i], RECEIVES_FIRST);
    complete_pending();
    for (; team->rank == root && left > 0; left--) {
        MPI_Status status;
        MPI_Recv(arena, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, team->comm, &status);
        typeof(senders) sender = &senders[status.MPI_SOURCE];
        CHECK_BELOW(sender->next, sender->count);
        struct message message = sender->stream[sender->next++];
        check_status(&message, &status);
        CHECK(memcmp(arena, message.contents, message.length) == 0);
        messages_received++;
    }
    free(senders);
    /* Keeps the next round's messages from the wildcards. */
    MPI_Barrier(team->comm);
}

#endif
