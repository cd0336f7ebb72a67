/* Wrong one-sided calls fail with the standard's class, and change nothing. */
#include "rma.h"

enum { BYTES = 100000 };

static char ones[BYTES + 1];

static int put_bytes(struct window window, int rank, MPI_Aint offset, int bytes)
{
    return MPI_Put(ones, bytes, MPI_BYTE, rank, at(window, rank, offset), bytes, MPI_BYTE,
                   window.win);
}

/* Only its owner knows a dynamic window's bounds, so there the flush reports the fault. */
static void check_refused(struct window window, int rank, int code)
{
    if (window.flavor == DYNAMIC && rank != world_rank) {
        CHECK_EQ(code, MPI_SUCCESS);
        code = MPI_Win_flush(rank, window.win);
    }
    CHECK_ERROR(code, MPI_ERR_RMA_RANGE, "rank");
    CHECK_EQ(MPI_Win_flush(rank, window.win), MPI_SUCCESS);
}

static void access_beyond_the_window_writes_nothing(void)
{
    MPI_Datatype wide = strided(BYTES / 2 + 1, 2, MPI_BYTE), backwards = strided(2, -1, MPI_BYTE);
    FOR_EACH_WINDOW(window, BYTES) {
        MPI_Win win = window.win;
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        MPI_Win_lock_all(0, win);
        for (int rank = 0; rank < world_size; rank++) {
            MPI_Aint start = at(window, rank, 0), last_word = start + BYTES - 7;
            long value = 1, old;
            check_refused(window, rank, put_bytes(window, rank, BYTES, 1));
            check_refused(window, rank, put_bytes(window, rank, 0, BYTES + 1));
            check_refused(window, rank, put_bytes(window, rank, INT64_MAX / 2, 8));
            check_refused(window, rank,
                          MPI_Put(ones, BYTES / 2 + 1, MPI_BYTE, rank, start, 1, wide, win));
            check_refused(window, rank, MPI_Put(ones, 2, MPI_BYTE, rank, start, 1, backwards, win));
            check_refused(window, rank,
                          MPI_Get(&old, 1, MPI_LONG, rank, last_word, 1, MPI_LONG, win));
            check_refused(window, rank,
                          MPI_Fetch_and_op(&value, &old, MPI_LONG, rank, last_word, MPI_SUM, win));
        }
        MPI_Win_unlock_all(win);
        MPI_Barrier(WORLD);
        for (int i = 0; i < BYTES; i++)
            CHECK_EQ(((char *)window.memory)[i], 0);
    }
}

static void a_displacement_cannot_wrap_round(void)
{
    long *memory, value = 1;
    MPI_Win win;
    MPI_Win_allocate(sizeof(long), sizeof(long), MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    CHECK_ERROR(MPI_Put(&value, 1, MPI_LONG, 0, 1L << 61, 1, MPI_LONG, win), MPI_ERR_RMA_RANGE,
                "MPI_Put", "target_disp = 2305843009213693952", "8 bytes");
    CHECK_ERROR(MPI_Put(&value, 1, MPI_LONG, 0, -1, 1, MPI_LONG, win), MPI_ERR_DISP, "-1");
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void calls_outside_their_epoch(void)
{
    FOR_EACH_WINDOW(window, 8) {
        MPI_Win win = window.win;
        MPI_Request request;
        int flag;
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        CHECK_ERROR(put_bytes(window, 0, 0, 1), MPI_ERR_RMA_SYNC, "no access epoch");
        CHECK_ERROR(MPI_Win_unlock(1, win), MPI_ERR_RMA_SYNC, "rank 1");
        CHECK_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
        CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
        CHECK_ERROR(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);

        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        CHECK_ERROR(put_bytes(window, 1, 0, 1), MPI_ERR_RMA_SYNC, "rank 1");
        CHECK_ERROR(MPI_Win_flush(1, win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_unlock(1, win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_ERR_RMA_SYNC, "already");
        CHECK_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "still open");
        CHECK_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
        CHECK_EQ(MPI_Win_unlock(0, win), MPI_SUCCESS);
        CHECK_ERROR(put_bytes(window, 0, 0, 1), MPI_ERR_RMA_SYNC);

        MPI_Win_fence(0, win);
        CHECK_EQ(put_bytes(window, world_rank, 0, 1), MPI_SUCCESS);
        CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_fence");
        CHECK_ERROR(MPI_Rput(ones, 1, MPI_BYTE, 0, at(window, 0, 0), 1, MPI_BYTE, win, &request),
                    MPI_ERR_RMA_SYNC);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        CHECK_ERROR(put_bytes(window, world_rank, 0, 1), MPI_ERR_RMA_SYNC);
    }
}

static void ignore(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
}

static void bad_arguments_are_named(void)
{
    struct window window = open_window(ALLOCATED, 64);
    MPI_Win win = window.win;
    MPI_Op own;
    MPI_Datatype mixed;
    double real = 0;
    MPI_Op_create(ignore, 1, &own);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                           (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed);
    MPI_Type_commit(&mixed);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Win_lock(77, 0, 0, win), MPI_ERR_LOCKTYPE, "lock_type = 77");
    CHECK_ERROR(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
    CHECK_ERROR(MPI_Win_attach(win, ones, 1), MPI_ERR_RMA_FLAVOR);

    MPI_Win_lock_all(0, win);
    CHECK_ERROR(MPI_Put(ones, 1, MPI_INT, 99, 0, 1, MPI_INT, win), MPI_ERR_RANK,
                "target_rank = 99");
    CHECK_ERROR(MPI_Put(ones, 2, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE, "8", "4");
    CHECK_ERROR(MPI_Get(ones, 1, MPI_INT, 0, 0, 2, MPI_INT, win), MPI_ERR_TRUNCATE, "8", "4");
    CHECK_ERROR(MPI_Accumulate(ones, 1, MPI_INT, 0, 0, 1, MPI_INT, own, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(ones, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(ones, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    CHECK_EQ(MPI_Accumulate(ones, 0, MPI_BYTE, 0, 0, 0, MPI_BYTE, MPI_SUM, win), MPI_SUCCESS);
    CHECK_ERROR(MPI_Accumulate(ones, 1, MPI_FLOAT, 0, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE,
                "MPI_FLOAT", "MPI_INT");
    CHECK_EQ(MPI_Accumulate(ones, 0, MPI_FLOAT, 0, 0, 1, MPI_INT, MPI_SUM, win), MPI_SUCCESS);
    CHECK_ERROR(MPI_Accumulate(ones, 1, mixed, 0, 0, 1, mixed, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Compare_and_swap(ones, ones, &real, MPI_DOUBLE, 0, 0, win), MPI_ERR_TYPE);
    MPI_Win_unlock_all(win);

    close_window(window);
    test_return_errors();
    CHECK_ERROR(MPI_Win_sync(win), MPI_ERR_WIN, "freed");
}

static void bad_memory_is_refused(void)
{
    test_return_errors();
    MPI_Win win;
    void *memory;
    CHECK_ERROR(MPI_Win_create(ones, -1, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE, "-1");
    CHECK_ERROR(MPI_Win_create(ones, 1, 0, MPI_INFO_NULL, WORLD, &win), MPI_ERR_DISP, "disp_unit");
    CHECK_ERROR(MPI_Alloc_mem(1L << 60, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Free_mem(ones), MPI_ERR_BASE);
    /* One rank asks for too much, and all hear of it. */
    CHECK_ERROR(MPI_Win_allocate(world_rank == 1 ? 1L << 60 : 8, 1, MPI_INFO_NULL, WORLD, &memory,
                                 &win),
                MPI_ERR_NO_MEM);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, ones + 10, 10);
    CHECK_ERROR(MPI_Win_attach(win, ones + 19, 5), MPI_ERR_RMA_ATTACH, "overlap");
    CHECK_ERROR(MPI_Win_attach(win, ones, 11), MPI_ERR_RMA_ATTACH, "overlap");
    CHECK_ERROR(MPI_Win_detach(win, ones + 11), MPI_ERR_RMA_ATTACH);
    CHECK_EQ(MPI_Win_attach(win, ones, 10), MPI_SUCCESS);
    MPI_Win_free(&win);
}

static void detached_memory_is_out_of_range(void)
{
    struct window window = open_window(DYNAMIC, 8);
    MPI_Datatype alternate = strided(2, 2, MPI_BYTE);
    MPI_Aint start = at(window, right_rank(), 0);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window.win);
    MPI_Put(ones, 2, MPI_BYTE, right_rank(), start, 1, alternate, window.win);
    CHECK_EQ(MPI_Win_flush(right_rank(), window.win), MPI_SUCCESS);
    MPI_Barrier(WORLD);
    MPI_Win_detach(window.win, window.memory);
    MPI_Barrier(WORLD);
    check_refused(window, right_rank(),
                  MPI_Put(ones, 2, MPI_BYTE, right_rank(), start, 1, alternate, window.win));
    MPI_Win_unlock_all(window.win);
    close_window(window);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    memset(ones, 1, sizeof ones);
    RUN(access_beyond_the_window_writes_nothing);
    RUN(a_displacement_cannot_wrap_round);
    RUN(calls_outside_their_epoch);
    RUN(bad_arguments_are_named);
    RUN(bad_memory_is_refused);
    RUN(detached_memory_is_out_of_range);
    return test_finish();
}
