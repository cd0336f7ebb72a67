/* Calls of every kind that a trace records, on 4 ranks. The test knows each size and peer. */
#include "check.h"

#include <pthread.h>
#include <unistd.h>

static int out[1000], in[1000];
static int left, right;

static void messages(void)
{
    MPI_Request requests[4];
    MPI_Sendrecv(out, 10, MPI_INT, right, 1, in, 100, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, /* HERE */
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(out, 11, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);

    MPI_Irecv(in, 100, MPI_INT, left, 2, MPI_COMM_WORLD, &requests[0]);
    requests[1] = MPI_REQUEST_NULL;
    MPI_Isend_c(out, 20, MPI_INT, right, 2, MPI_COMM_WORLD, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);

    MPI_Send_init(out, 30, MPI_INT, right, 3, MPI_COMM_WORLD, &requests[0]);
    MPI_Recv_init(in, 100, MPI_INT, left, 3, MPI_COMM_WORLD, &requests[1]);
    int index, done, indices[2];
    MPI_Startall(2, requests);
    do
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    while (index != MPI_UNDEFINED);
    MPI_Startall(2, requests);
    do
        MPI_Waitsome(2, requests, &done, indices, MPI_STATUSES_IGNORE);
    while (done != MPI_UNDEFINED);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);

    MPI_Message message;
    MPI_Isend(out, 40, MPI_INT, right, 4, MPI_COMM_WORLD, &requests[0]);
    MPI_Mprobe(left, 4, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 100, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Isendrecv(out, 50, MPI_INT, right, 5, in, 100, MPI_INT, left, 5, MPI_COMM_WORLD, requests);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Irecv(in, 100, MPI_INT, left, 6, MPI_COMM_WORLD, &requests[0]);
    MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    test_return_errors();
    CHECK(MPI_Send(out, 1, MPI_INT, 99, 0, MPI_COMM_WORLD) != MPI_SUCCESS);
    CHECK(MPI_Wait(NULL, MPI_STATUS_IGNORE) != MPI_SUCCESS);
}

static void collectives(void)
{
    const int counts[] = {1, 2, 3, 4}, places[] = {0, 10, 20, 30};
    MPI_Request request;
    MPI_Bcast(in, 5, MPI_INT, 2, MPI_COMM_WORLD);
    if (world_rank == 1)
        MPI_Gatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, 1,
                    MPI_COMM_WORLD);
    else
        MPI_Gatherv(out, counts[world_rank], MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 1,
                    MPI_COMM_WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 3, MPI_INT, MPI_COMM_WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Iallreduce(out, in, 7, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void communicators(void)
{
    MPI_Comm half, grid, copy;
    MPI_Request request;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &half);
    MPI_Comm_set_name(half, world_rank % 2 ? "odd" : "even");
    MPI_Sendrecv_replace(in, 6, MPI_INT, world_rank / 2, 7, world_rank / 2, 7, half,
                         MPI_STATUS_IGNORE);
    MPI_Comm_free(&half);
    MPI_Sendrecv_replace(in, 2, MPI_INT, 0, 8, 0, 8, MPI_COMM_SELF, MPI_STATUS_IGNORE);

    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){1, 0}, 0, &grid);
    MPI_Comm_set_name(grid, "grid");
    MPI_Neighbor_allgather(out, 2, MPI_INT, in, 2, MPI_INT, grid);
    MPI_Comm_idup(grid, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_set_name(copy, "copy");
    MPI_Barrier(copy);
}

static void intercommunicators(void)
{
    MPI_Comm side, bridge;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 3, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, world_rank == 3 ? 0 : 3, 0, &bridge);
    MPI_Comm_set_name(bridge, "bridge");
    if (world_rank == 1)
        MPI_Send(out, 9, MPI_INT, 0, 9, bridge);
    if (world_rank == 3)
        MPI_Recv(in, 9, MPI_INT, 1, 9, bridge, MPI_STATUS_IGNORE);
    MPI_Bcast(in, 4, MPI_INT, (int[]){MPI_PROC_NULL, MPI_PROC_NULL, MPI_ROOT, 2}[world_rank], bridge);
    MPI_Comm_free(&bridge);
}

static void one_sided(void)
{
    int *base;
    MPI_Win window;
    MPI_Request request;
    MPI_Win_allocate(400, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_set_name(window, "halo");
    MPI_Win_fence(0, window);
    MPI_Put(out, 3, MPI_INT, right, 0, 3, MPI_INT, window);
    MPI_Get(in, 4, MPI_INT, right, 10, 4, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, left, 0, window);
    MPI_Fetch_and_op(out, in, MPI_INT, left, 0, MPI_NO_OP, window);
    MPI_Raccumulate(out, 5, MPI_INT, left, 20, 5, MPI_INT, MPI_SUM, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock(left, window);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Group world, origin, target;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &left, &origin);
    MPI_Group_incl(world, 1, &right, &target);
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Win_free(&window);
}

static void files(void)
{
    MPI_File file;
    MPI_Request request;
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, world_rank * 100, out, 25, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_seek(file, -40, MPI_SEEK_END);
    MPI_File_iread(file, in, 25, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_read_at_all_begin(file, 0, in, 2, MPI_INT);
    MPI_File_read_at_all_end(file, in, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        MPI_File_delete("data", MPI_INFO_NULL);
}

static void *converse(void *tag)
{
    int value = 0;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, right, (intptr_t)tag, left, (intptr_t)tag,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

/* Two at a time, and then two more, which may get the same stacks. */
static void threads(void)
{
    for (intptr_t tag = 20; tag < 24; tag += 2) {
        pthread_t pair[2];
        for (int i = 0; i < 2; i++)
            pthread_create(&pair[i], NULL, converse, (void *)(tag + i));
        for (int i = 0; i < 2; i++)
            pthread_join(pair[i], NULL);
    }
}

static int on_delete(MPI_Comm comm, int key, void *value, void *state)
{
    return MPI_Allreduce(out, in, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

/* Libraries clean up like this, within MPI_Finalize. */
static void callbacks(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    test_begin(argc, argv);
    left = (world_rank + 3) % 4;
    right = (world_rank + 1) % 4;
    RUN(messages);
    RUN(collectives);
    RUN(communicators);
    RUN(intercommunicators);
    RUN(one_sided);
    RUN(files);
    RUN(threads);
    RUN(callbacks);
    CHECK_EQ(chdir("/"), 0);
    return test_finish();
}
