/* Spawning (11.8). A child is this program, with the name of its part as its first argument. */
#include <signal.h>
#include <unistd.h>

#include "p2p.h"

static char *program;
static MPI_Comm parent;

static MPI_Comm spawn(char *part, int ranks, MPI_Comm comm)
{
    MPI_Comm children;
    MPI_Comm_spawn(program, (char *[]){part, NULL}, ranks, MPI_INFO_NULL, 0, comm, &children,
                   MPI_ERRCODES_IGNORE);
    return children;
}

static int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

/* Messages, collectives, constructors and a window, on a communicator that spans jobs. */
static void exercise(MPI_Comm comm)
{
    int rank = rank_in(comm), size = size_of(comm), sum = rank, cell = -1;
    int right = (rank + 1) % size, left = (rank + size - 1) % size;
    FOR_EACH_SIZE(bytes) {
        char *data = new_pattern(bytes, rank);
        MPI_Sendrecv_replace(data, bytes, MPI_BYTE, right, 0, MPI_ANY_SOURCE, 0, comm,
                             MPI_STATUS_IGNORE);
        CHECK_PATTERN(data, bytes, left);
        MPI_Barrier(comm);
        free(data);
    }
    for (int i = 0; i < 10; i++) {
        MPI_Comm copy;
        MPI_Comm_dup(comm, &copy);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, copy);
        CHECK_EQ(sum, size * (size - 1) / 2);
        MPI_Comm_free(&copy);
    }
    MPI_Comm near;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &near);
    CHECK(size_of(near) <= world_size);
    MPI_Comm_free(&near);
    MPI_Win window;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(cell, left);
    MPI_Win_free(&window);
}

static void merge_and_exercise(MPI_Comm inter, int size)
{
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, 0, &merged);
    CHECK_EQ(size_of(merged), size);
    exercise(merged);
    MPI_Comm_free(&merged);
}

static void described_child(int argc, char **argv)
{
    char name[MPI_MAX_OBJECT_NAME], folder[16];
    int length, *number, found, parents;
    MPI_Comm again;
    MPI_Comm_get_name(parent, name, &length);
    CHECK_TEXT(name, "MPI_COMM_PARENT");
    MPI_Comm_get_parent(&again);
    CHECK(again == parent);
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found);
    CHECK_EQ(*number, world_rank > 0);
    if (*number == 0) {
        CHECK(argc == 6 && !strcmp(argv[2], ":") && !strcmp(argv[3], "-n") && !*argv[4]);
        CHECK_TEXT(argv[5], "$two 'words'");
    } else {
        CHECK_TEXT(getcwd(folder, sizeof folder), "/usr");
        CHECK_TEXT(getenv("SECOND"), "a=b");
    }
    MPI_Comm_remote_size(parent, &parents);
    MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &number, &found);
    CHECK(*number >= parents + 3);
    merge_and_exercise(parent, parents + 3);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&again);
    CHECK(again == MPI_COMM_NULL);
}

static void each_program_gets_its_words_and_hints(void)
{
    char **words[] = {(char *[]){"described", ":", "-n", "", "$two 'words'", NULL},
                      (char *[]){"described", NULL}};
    int codes[4] = {-1, -1, -1, -1}, root = world_size - 1;
    MPI_Info infos[2] = {MPI_INFO_NULL};
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "wdir", "/usr");
    MPI_Info_set(infos[1], "env", "FIRST=1\nSECOND=a=b");
    MPI_Comm children;
    if (world_rank == root)
        MPI_Comm_spawn_multiple(2, (char *[]){program, program}, words, (int[]){1, 2}, infos, root,
                                WORLD, &children, codes);
    else
        MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, root, WORLD, &children, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[2] == MPI_SUCCESS && codes[3] == -1);
    merge_and_exercise(children, world_size + 3);
    MPI_Comm_disconnect(&children);
    MPI_Info_free(&infos[1]);
}

/* The first children and their parents face the second, who have met only one parent. */
static void first_child(void)
{
    MPI_Comm family, inter;
    MPI_Intercomm_merge(parent, 1, &family);
    MPI_Intercomm_create(family, 0, MPI_COMM_NULL, 0, 5, &inter);
    merge_and_exercise(inter, size_of(family) + 2);
}

static void second_child(void)
{
    MPI_Comm inter;
    int others;
    MPI_Intercomm_create(WORLD, 0, parent, 0, 5, &inter);
    MPI_Comm_remote_size(inter, &others);
    merge_and_exercise(inter, others + 2);
}

static void jobs_meet_through_a_third(void)
{
    MPI_Comm family, inter, second = MPI_COMM_NULL;
    MPI_Intercomm_merge(spawn("first", 2, WORLD), 0, &family);
    if (world_rank == 0)
        second = spawn("second", 2, MPI_COMM_SELF);
    MPI_Intercomm_create(family, 0, second, 0, 5, &inter);
    merge_and_exercise(inter, world_size + 4);
}

static void hasty_child(void)
{
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(new_pattern(LARGE, world_rank), LARGE, MPI_BYTE, 0, 0, parent);
    MPI_Send(&(int){getpid()}, 1, MPI_INT, 0, 1, parent);
}

static void children_finalize_while_their_parent_goes_on(void)
{
    MPI_Comm children = spawn("hasty", 2, MPI_COMM_SELF);
    char *data = malloc(LARGE);
    for (int i = 0; i < 2; i++) {
        MPI_Status status;
        int process;
        MPI_Recv(&process, 1, MPI_INT, MPI_ANY_SOURCE, 1, children, &status);
        MPI_Recv(data, LARGE, MPI_BYTE, status.MPI_SOURCE, 0, children, MPI_STATUS_IGNORE);
        CHECK_PATTERN(data, LARGE, status.MPI_SOURCE);
        while (i == 1 && kill(process, 0) == 0)
            usleep(1000);
    }
    MPI_Comm_free(&children);
    free(data);
}

static void every_rank_hears_why_a_spawn_failed(void)
{
    MPI_Comm children;
    int codes[2] = {0}, class;
    test_return_errors();
    CHECK_ERROR(MPI_Comm_spawn("no-such-program", NULL, 2, MPI_INFO_NULL, 0, WORLD, &children, codes),
                MPI_ERR_SPAWN, "cannot find", "no-such-program");
    MPI_Error_class(codes[1], &class);
    CHECK(children == MPI_COMM_NULL && (world_rank != 0 || class == MPI_ERR_SPAWN));
    CHECK_ERROR(MPI_Comm_spawn("true", NULL, 2, MPI_INFO_NULL, 0, WORLD, &children, codes),
                MPI_ERR_SPAWN, "MPI_Init");
    CHECK_ERROR(MPI_Comm_spawn("false", NULL, 1, MPI_INFO_NULL, 0, WORLD, &children, codes),
                MPI_ERR_SPAWN, "status 1");
    CHECK_ERROR(MPI_Comm_spawn(program, NULL, 1 << 30, MPI_INFO_NULL, 0, WORLD, &children, NULL),
                MPI_ERR_SPAWN, "1073741824");
    CHECK_ERROR(MPI_Comm_spawn(program, NULL, 0, MPI_INFO_NULL, 0, WORLD, &children, codes),
                world_rank == 0 ? MPI_ERR_ARG : MPI_ERR_SPAWN, "maxprocs = 0");
}

/* These are run one at a time, and judged from outside. */
static int run_scene(const char *scene)
{
    if (!strcmp(scene, "child_aborts")) {
        spawn("aborting", 2, WORLD);
        pause();
    } else if (!strcmp(scene, "parent_dies")) {
        MPI_Barrier(spawn("lingering", 1, WORLD));
        puts("the child is there");
        fflush(stdout);
        raise(SIGKILL);
    } else {
        MPI_Comm first = spawn("located", 2, WORLD), second = spawn("located", 1, WORLD);
        MPI_Barrier(first);
        MPI_Barrier(second);
    }
    return MPI_Finalize();
}

static int run_child(int argc, char **argv)
{
    const char *part = test_state.running = argv[1];
    if (!strcmp(part, "described")) {
        described_child(argc, argv);
    } else if (!strcmp(part, "first")) {
        first_child();
    } else if (!strcmp(part, "second")) {
        second_child();
    } else if (!strcmp(part, "hasty")) {
        hasty_child();
    } else if (!strcmp(part, "located")) {
        int *universe, found;
        MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
        printf("child %d of %d is on %s, in %d\n", world_rank, world_size, getenv("SSH_TEST_HOST"),
               *universe);
        MPI_Barrier(parent);
    } else if (!strcmp(part, "aborting") && world_rank == 1) {
        MPI_Barrier(WORLD);
        MPI_Abort(WORLD, 7);
    } else {
        MPI_Barrier(strcmp(part, "lingering") ? WORLD : parent);
        pause();
    }
    return MPI_Finalize();
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    program = argv[0];
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        return run_child(argc, argv);
    if (argc == 3 && !strcmp(argv[1], "--scene"))
        return run_scene(argv[2]);
    RUN(each_program_gets_its_words_and_hints);
    RUN(jobs_meet_through_a_third);
    RUN(children_finalize_while_their_parent_goes_on);
    RUN(every_rank_hears_why_a_spawn_failed);
    return test_finish();
}
