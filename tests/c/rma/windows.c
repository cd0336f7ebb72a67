/* Making windows, their attributes and hints, and MPI_Alloc_mem (10.2, 12.2). Needs one node. */
#include "rma.h"

#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

static void *attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static int thread_count(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* This must run first, since the helper thread stays once it has started. */
static void mapped_windows_need_no_thread(void)
{
    const enum flavor mapped[] = {ALLOCATED, SHARED, CREATED_ON_ALLOC_MEM};
    for (int i = 0; i < LENGTH(mapped); i++) {
        struct window window = open_window(mapped[i], 64);
        CHECK_EQ(thread_count(), 1);
        close_window(window);
    }
}

static void predefined_attributes(void)
{
    const int flavors[] = {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_CREATE,
                           MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_DYNAMIC};
    FOR_EACH_WINDOW(window, 10 + world_rank) {
        bool dynamic = window.flavor == DYNAMIC;
        CHECK(attribute(window.win, MPI_WIN_BASE) == (dynamic ? MPI_BOTTOM : window.memory));
        CHECK_EQ(*(MPI_Aint *)attribute(window.win, MPI_WIN_SIZE), dynamic ? 0 : 10 + world_rank);
        CHECK_EQ(*(int *)attribute(window.win, MPI_WIN_DISP_UNIT), 1);
        CHECK_EQ(*(int *)attribute(window.win, MPI_WIN_CREATE_FLAVOR), flavors[window.flavor]);
        CHECK_EQ(*(int *)attribute(window.win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
        MPI_Group group;
        int rank;
        MPI_Win_get_group(window.win, &group);
        MPI_Group_rank(group, &rank);
        CHECK_EQ(rank, world_rank);
        MPI_Group_free(&group);
    }
}

static void hints_are_reported(void)
{
    MPI_Win win;
    MPI_Info info;
    char value[32];
    int found;
    MPI_Win_create_dynamic(info_with("no_locks", "true"), WORLD, &win);
    MPI_Win_set_info(win, info_with("accumulate_ordering", "rar,waw"));
    MPI_Win_set_info(win, info_with("accumulate_ordering", "backwards"));
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, "no_locks", &(int){sizeof value}, value, &found);
    CHECK_TEXT(value, "true");
    MPI_Info_get_string(info, "accumulate_ordering", &(int){sizeof value}, value, &found);
    CHECK_TEXT(value, "rar,waw");
    MPI_Win_free(&win);
}

static void each_rank_has_its_own_unit(void)
{
    char *memory, mark = 'x';
    MPI_Win win;
    MPI_Win_allocate(4 * (world_rank + 1), world_rank + 1, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&mark, 1, MPI_CHAR, right_rank(), 3, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    CHECK_EQ(memory[3 * (world_rank + 1)], mark);
    MPI_Win_free(&win);
}

/* Rank r has 3r bytes, so rank 0 has none. */
static void shared_parts_are_contiguous(void)
{
    char *mine, *first, *part;
    MPI_Aint size;
    int unit;
    MPI_Win win;
    MPI_Win_allocate_shared(3 * world_rank, 3, MPI_INFO_NULL, WORLD, &mine, &win);
    memset(mine, world_rank, 3 * world_rank);
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &first);
    CHECK(size == 3 && unit == 3);
    for (int rank = 1; rank < world_size; rank++) {
        MPI_Win_shared_query(win, rank, &size, &unit, &part);
        CHECK(part == first + 3 * rank * (rank - 1) / 2);
        CHECK(size == 3 * rank && part[0] == rank && part[size - 1] == rank);
    }
    MPI_Win_free(&win);
}

static void an_empty_part_that_may_lie_anywhere_has_no_address(void)
{
    char *memory;
    MPI_Aint size;
    MPI_Win win;
    MPI_Win_allocate_shared(world_rank, 1, info_with("alloc_shared_noncontig", "true"), WORLD,
                            &memory, &win);
    CHECK_EQ((uintptr_t)memory % 4096, 0);
    MPI_Win_shared_query(win, 0, &size, &(int){0}, &memory);
    CHECK(size == 0 && memory == NULL);
    MPI_Win_free(&win);
}

static void any_mapped_window_can_be_queried(void)
{
    FOR_EACH_WINDOW(window, sizeof(int)) {
        if (window.flavor == DYNAMIC)
            continue;
        int *part, unit;
        MPI_Aint size;
        *(int *)window.memory = world_rank;
        MPI_Win_fence(0, window.win);
        MPI_Win_shared_query(window.win, right_rank(), &size, &unit, &part);
        CHECK_EQ(size, window.flavor == CREATED ? 0 : sizeof(int));
        CHECK(size == 0 || *part == right_rank());
    }
}

static void a_shared_window_of_128_mib(void)
{
    const MPI_Aint total = 128 << 20;
    char *memory;
    MPI_Win win;
    MPI_Win_allocate_shared(world_rank == 0 ? total : 0, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_shared_query(win, 0, &(MPI_Aint){0}, &(int){0}, &memory);
    for (MPI_Aint page = world_rank; page < total / 4096; page += world_size)
        memory[page * 4096] = page % 100;
    MPI_Win_fence(0, win);
    for (MPI_Aint page = 0; page < total / 4096; page++)
        CHECK_EQ(memory[page * 4096], page % 100);
    MPI_Win_free(&win);
}

static void one_type_reaches_several_attached_ranges(void)
{
    static int near[3], far[3];
    MPI_Aint mine[2], theirs[2];
    MPI_Datatype both;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, &near[1], sizeof(int));
    MPI_Win_attach(win, &far[1], sizeof(int));
    MPI_Get_address(&near[1], &mine[0]);
    MPI_Get_address(&far[1], &mine[1]);
    MPI_Sendrecv(mine, 2, MPI_AINT, left_rank(), 0, theirs, 2, MPI_AINT, right_rank(), 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_create_hindexed_block(2, 1, theirs, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_Win_fence(0, win);
    MPI_Put((int[]){7, 8}, 2, MPI_INT, right_rank(), 0, 1, both, win);
    MPI_Win_fence(0, win);
    CHECK(near[1] == 7 && far[1] == 8);
    MPI_Win_free(&win);
}

static void allocations_are_aligned_and_distinct(void)
{
    const MPI_Aint sizes[] = {0, 1, 64, 65, 5000, 256 << 10, (256 << 10) + 1};
    const char *alignments[] = {"8", "512", "2097152"};
    for (int i = 0; i < LENGTH(alignments); i++) {
        MPI_Info info = info_with("mpi_minimum_memory_alignment", alignments[i]);
        void *blocks[3 * LENGTH(sizes)], *memory;
        MPI_Win win;
        for (int b = 0; b < LENGTH(blocks); b++) {
            MPI_Alloc_mem(sizes[b / 3], info, &blocks[b]);
            CHECK_EQ((uintptr_t)blocks[b] % atoi(alignments[i]), 0);
            fill_pattern(blocks[b], sizes[b / 3], b);
        }
        for (int b = 0; b < LENGTH(blocks); b++) {
            CHECK_PATTERN(blocks[b], sizes[b / 3], b);
            MPI_Free_mem(blocks[b]);
        }
        MPI_Win_allocate(100, 1, info, WORLD, &memory, &win);
        CHECK_EQ((uintptr_t)memory % atoi(alignments[i]), 0);
        MPI_Win_free(&win);
    }
}

static void a_forked_child_writes_to_its_own_copy(void)
{
    for (MPI_Aint bytes = 100; bytes < 10000000; bytes *= 100) {
        void *memory;
        int status;
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
        fill_pattern(memory, bytes, 1);
        pid_t child = fork();
        if (child == 0) {
            CHECK_PATTERN(memory, bytes, 1);
            fill_pattern(memory, bytes, 2);
            /* At an exit, valgrind would report the memory of the threads that a fork leaves behind. */
            _exit(execlp("true", "true", NULL));
        }
        waitpid(child, &status, 0);
        CHECK_EQ(status, 0);
        CHECK_PATTERN(memory, bytes, 1);
        MPI_Free_mem(memory);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(mapped_windows_need_no_thread);
    RUN(predefined_attributes);
    RUN(hints_are_reported);
    RUN(each_rank_has_its_own_unit);
    RUN(shared_parts_are_contiguous);
    RUN(an_empty_part_that_may_lie_anywhere_has_no_address);
    RUN(any_mapped_window_can_be_queried);
    RUN(a_shared_window_of_128_mib);
    RUN(one_type_reaches_several_attached_ranges);
    RUN(allocations_are_aligned_and_distinct);
    RUN(a_forked_child_writes_to_its_own_copy);
    return test_finish();
}
