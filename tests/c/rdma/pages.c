/* A buffer whose pages are replaced between two transfers, on every path that registers memory. */
#include "single_copy.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define WORLD MPI_COMM_WORLD

enum { BYTES = 128 << 10, THREADS = 3 };

enum change { NOTHING, DROPPED, MAPPED_AGAIN, MAPPED_OVER, MOVED_IN, FORKED, CHANGES };

static char *map(void *place, int flags)
{
    flags |= MAP_PRIVATE | MAP_ANONYMOUS;
    char *pages = mmap(place, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

/* Raw system calls, which no hook in the C library would see. */
static char *change_pages(char *pages, enum change change)
{
    if (change == DROPPED) {
        CHECK_EQ(syscall(SYS_madvise, pages, BYTES, MADV_DONTNEED), 0);
    } else if (change == MAPPED_AGAIN) {
        CHECK_EQ(syscall(SYS_munmap, pages, BYTES), 0);
        return map(pages, 0);
    } else if (change == MAPPED_OVER) {
        return map(pages, MAP_FIXED);
    } else if (change == MOVED_IN) {
        CHECK(mremap(map(NULL, 0), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, pages) == pages);
    } else if (change == FORKED) {
        pid_t child = fork();
        if (child == 0) {
            memset(pages, 0, BYTES);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    return pages;
}

static void pass(char *pages, int tag, int seed)
{
    if (world_rank == 0) {
        fill_pattern(pages, BYTES, seed);
        MPI_Send(pages, BYTES, MPI_BYTE, 1, tag, WORLD);
    } else {
        MPI_Recv(pages, BYTES, MPI_BYTE, 0, tag, WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(pages, BYTES, seed);
    }
}

static void messages(void)
{
    char *pages = map(NULL, 0);
    for (enum change change = NOTHING; change < CHANGES; change++) {
        pages = change_pages(pages, change);
        pass(pages, 0, change);
    }
}

static void puts_and_gets(void)
{
    char *window_memory, *pages = map(NULL, 0);
    MPI_Win win;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &window_memory, &win);
    MPI_Win_lock_all(0, win);
    for (enum change change = NOTHING; change < CHANGES && world_rank == 0; change++) {
        pages = change_pages(pages, change);
        fill_pattern(pages, BYTES, change);
        MPI_Put(pages, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, win);
        MPI_Win_flush(1, win);
        memset(pages, 0, BYTES);
        MPI_Get(pages, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, win);
        MPI_Win_flush(1, win);
        CHECK_PATTERN(pages, BYTES, change);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* A file can lose its pages with no call that names the mapping. */
static void a_file_that_is_cut(void)
{
    int file = memfd_create("pages", 0);
    char *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    for (int round = 0; round < 2; round++) {
        CHECK(ftruncate(file, 0) == 0 && ftruncate(file, BYTES) == 0);
        pass(pages, 0, round);
    }
}

static void memory_from_mpi(void)
{
    for (int round = 0; round < 3; round++) {
        char *block;
        MPI_Alloc_mem(4 * BYTES, MPI_INFO_NULL, &block);
        pass(block, 0, round);
        MPI_Free_mem(block);
    }
}

static void a_read_only_message(void)
{
    char *pages = map(NULL, 0);
    fill_pattern(pages, BYTES, 9);
    CHECK_EQ(mprotect(pages, BYTES, PROT_READ), 0);
    if (world_rank == 0)
        MPI_Send(pages, BYTES, MPI_BYTE, 1, 0, WORLD);
    else
        pass(map(NULL, 0), 0, 9);
}

/* Each thread keeps getting addresses that another has just given up, and drops pages meanwhile. */
static void *map_pass_and_unmap(void *number)
{
    int tag = (intptr_t)number;
    for (int round = 0; round < 8; round++) {
        char *pages = map(NULL, 0);
        pass(pages, tag, tag * 100 + round);
        if (round % 4 == 0)
            pass(change_pages(pages, DROPPED), tag, tag * 100 + 50 + round);
        CHECK_EQ(munmap(pages, BYTES), 0);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t workers[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&workers[i], NULL, map_pass_and_unmap, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i], NULL);
}

int main(int argc, char **argv)
{
    int provided;
    if (getenv("DENY_USERFAULTFD"))
        deny_system_call(SYS_userfaultfd);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    test_begin(argc, argv);
    RUN(messages);
    RUN(puts_and_gets);
    RUN(a_file_that_is_cut);
    RUN(memory_from_mpi);
    RUN(a_read_only_message);
    RUN(threads);
    return test_finish();
}
