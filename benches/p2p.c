/* Messages between two ranks. Every time is for one message, one way. */
#include "harness.h"

#include <stdlib.h>

enum { DATA_TAG = 0, READY_TAG = 32767, WINDOW = 64 };

static const int sizes[] = {8, 40, 256, 1000, 4 << 10, 20000, 64 << 10, 200000, 600000, 4 << 20};
static const int depths[] = {32, 1000};
/* Each message of a stream has a buffer of its own, so larger streams would time only DRAM. */
static const int largest_streamed = 600000;

static int peer;

static void signal_peer(void)
{
    MPI_Send(NULL, 0, MPI_BYTE, peer, READY_TAG, MPI_COMM_WORLD);
}

static void await_peer(void)
{
    MPI_Recv(NULL, 0, MPI_BYTE, peer, READY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

struct ping_pong {
    int bytes;
    void *outgoing, *incoming;
    uint64_t stamp;
};

static void send_ball(struct ping_pong *game)
{
    MPI_Send(game->outgoing, game->bytes, MPI_BYTE, peer, DATA_TAG, MPI_COMM_WORLD);
}

static void receive_ball(struct ping_pong *game)
{
    MPI_Recv(game->incoming, game->bytes, MPI_BYTE, peer, DATA_TAG, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
}

/* The classic latency test: neither rank looks at the data. */
static void play_untouched(void *state, long iterations)
{
    for (long turn = 0; turn < 2 * iterations; turn++) {
        if (turn % 2 == bench_rank)
            send_ball(state);
        else
            receive_ball(state);
    }
}

/* As in a real program, each message is written just before it goes and read when it arrives. */
static void play_touched(void *state, long iterations)
{
    struct ping_pong *game = state;
    for (long turn = 0; turn < 2 * iterations; turn++) {
        game->stamp++;
        if (turn % 2 == bench_rank) {
            bench_fill(game->outgoing, game->bytes, game->stamp);
            send_ball(game);
        } else {
            receive_ball(game);
            bench_check(bench_holds(game->incoming, game->bytes, game->stamp), "a message");
        }
    }
}

static void ping_pong_row(bool touched, int bytes)
{
    if (!bench_row(touched ? "ping-pong touched" : "ping-pong untouched", "%s",
                   bench_size_name(bytes)))
        return;
    struct ping_pong game = {bytes, bench_allocate(bytes), bench_allocate(bytes), 0};
    bench_fill(game.outgoing, bytes, bench_rank);
    double seconds = bench_time(touched ? play_touched : play_untouched, &game);
    if (!touched)
        bench_check(bench_holds(game.incoming, bytes, peer), "the last message");
    bench_report(seconds / 2);
    free(game.outgoing);
    free(game.incoming);
}

struct stream {
    int bytes;
    char *messages;
};

static void *stream_message(const struct stream *stream, int index)
{
    return stream->messages + (size_t)index * stream->bytes;
}

/* The classic bandwidth test: a window of nonblocking messages, then one reply. */
static void run_stream(void *state, long iterations)
{
    struct stream *stream = state;
    MPI_Request requests[WINDOW];
    for (long iteration = 0; iteration < iterations; iteration++) {
        for (int i = 0; i < WINDOW; i++) {
            void *message = stream_message(stream, i);
            if (bench_rank == 0)
                MPI_Isend(message, stream->bytes, MPI_BYTE, peer, DATA_TAG, MPI_COMM_WORLD,
                          &requests[i]);
            else
                MPI_Irecv(message, stream->bytes, MPI_BYTE, peer, DATA_TAG, MPI_COMM_WORLD,
                          &requests[i]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        if (bench_rank == 0)
            await_peer();
        else
            signal_peer();
    }
}

static void stream_row(int bytes)
{
    if (!bench_row("stream", "%s", bench_size_name(bytes)))
        return;
    struct stream stream = {bytes, bench_allocate((size_t)WINDOW * bytes)};
    for (int i = 0; i < WINDOW && bench_rank == 0; i++)
        bench_fill(stream_message(&stream, i), bytes, i);
    double seconds = bench_time(run_stream, &stream);
    for (int i = 0; i < WINDOW; i++)
        bench_check(bench_holds(stream_message(&stream, i), bytes, i), "a message");
    bench_report(seconds / WINDOW);
    free(stream.messages);
}

/* A queue of 8-byte messages, one per tag, which rank 1 must search in a scattered order. */
struct queue {
    int depth;
    long round;
    long *values;
    MPI_Request *requests;
};

/* Visits every tag once, since the multiplier is a prime larger than any depth. */
static int scattered_tag(const struct queue *queue, int index)
{
    return index * 7919 % queue->depth;
}

static long value_for(const struct queue *queue, int tag)
{
    return queue->round * queue->depth + tag;
}

static void check_queue(const struct queue *queue)
{
    bool correct = true;
    for (int tag = 0; tag < queue->depth; tag++)
        correct &= queue->values[tag] == value_for(queue, tag);
    bench_check(correct, "a matched message");
}

/* The receives are all posted before the first message arrives. */
static void run_posted(void *state, long iterations)
{
    struct queue *queue = state;
    for (long iteration = 0; iteration < iterations; iteration++) {
        queue->round++;
        if (bench_rank == 0) {
            await_peer();
            for (int i = 0; i < queue->depth; i++) {
                int tag = scattered_tag(queue, i);
                long value = value_for(queue, tag);
                MPI_Send(&value, 1, MPI_LONG, peer, tag, MPI_COMM_WORLD);
            }
        } else {
            for (int tag = 0; tag < queue->depth; tag++)
                MPI_Irecv(&queue->values[tag], 1, MPI_LONG, peer, tag, MPI_COMM_WORLD,
                          &queue->requests[tag]);
            signal_peer();
            MPI_Waitall(queue->depth, queue->requests, MPI_STATUSES_IGNORE);
            check_queue(queue);
        }
    }
}

/* The messages have all been sent before the first receive is posted. */
static void run_unexpected(void *state, long iterations)
{
    struct queue *queue = state;
    for (long iteration = 0; iteration < iterations; iteration++) {
        queue->round++;
        if (bench_rank == 0) {
            for (int tag = 0; tag < queue->depth; tag++) {
                queue->values[tag] = value_for(queue, tag);
                MPI_Isend(&queue->values[tag], 1, MPI_LONG, peer, tag, MPI_COMM_WORLD,
                          &queue->requests[tag]);
            }
            signal_peer();
            MPI_Waitall(queue->depth, queue->requests, MPI_STATUSES_IGNORE);
            await_peer();
        } else {
            await_peer();
            for (int i = 0; i < queue->depth; i++) {
                int tag = scattered_tag(queue, i);
                MPI_Recv(&queue->values[tag], 1, MPI_LONG, peer, tag, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            }
            check_queue(queue);
            signal_peer();
        }
    }
}

static void queue_row(bool posted, int depth)
{
    if (!bench_row("match queue", "%d %s", depth, posted ? "posted" : "unexpected"))
        return;
    struct queue queue = {depth, 0, bench_allocate(depth * sizeof(long)),
                          bench_allocate(depth * sizeof(MPI_Request))};
    bench_report(bench_time(posted ? run_posted : run_unexpected, &queue) / depth);
    free(queue.values);
    free(queue.requests);
}

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    bench_check(bench_ranks == 2, "the number of ranks, which must be 2");
    peer = 1 - bench_rank;

    for (size_t i = 0; i < LENGTH(sizes); i++)
        ping_pong_row(false, sizes[i]);
    for (size_t i = 0; i < LENGTH(sizes); i++)
        ping_pong_row(true, sizes[i]);
    for (size_t i = 0; i < LENGTH(sizes) && sizes[i] <= largest_streamed; i++)
        stream_row(sizes[i]);
    for (size_t i = 0; i < LENGTH(depths); i++) {
        queue_row(true, depths[i]);
        queue_row(false, depths[i]);
    }
    bench_finalize();
}
