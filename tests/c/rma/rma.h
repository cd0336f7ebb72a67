/* Windows of every flavour behind one interface, so that each case runs on all of them. */
#ifndef RMA_H
#define RMA_H

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum flavor { ALLOCATED, SHARED, CREATED, CREATED_ON_ALLOC_MEM, DYNAMIC, FLAVORS };

struct window {
    MPI_Win win;
    enum flavor flavor;
    /* This rank's memory, zeroed at first. */
    void *memory;
    /* The displacement of each rank's first byte. */
    MPI_Aint *origins;
};

#define FOR_EACH_WINDOW(window, bytes)                                 \
    for (struct window window = open_window(ALLOCATED, bytes);         \
         window.flavor < FLAVORS; window = next_window(window, bytes))

static inline int left_rank(void)
{
    return (world_rank + world_size - 1) % world_size;
}

static inline int right_rank(void)
{
    return (world_rank + 1) % world_size;
}

static inline bool all_share_memory(void)
{
    MPI_Comm node;
    int size;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    MPI_Comm_free(&node);
    return size == world_size;
}

static inline struct window open_window(enum flavor flavor, MPI_Aint bytes)
{
    struct window window = {.flavor = flavor, .origins = calloc(world_size, sizeof(MPI_Aint))};
    if (flavor == CREATED_ON_ALLOC_MEM)
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &window.memory);
    else if (flavor == CREATED || flavor == DYNAMIC)
        window.memory = malloc(bytes);

    if (flavor == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &window.memory, &window.win);
    } else if (flavor == SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &window.memory, &window.win);
    } else if (flavor == DYNAMIC) {
        MPI_Aint address;
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.win);
        MPI_Win_attach(window.win, window.memory, bytes);
        MPI_Get_address(window.memory, &address);
        MPI_Allgather(&address, 1, MPI_AINT, window.origins, 1, MPI_AINT, WORLD);
    } else {
        MPI_Win_create(window.memory, bytes, 1, MPI_INFO_NULL, WORLD, &window.win);
    }
    memset(window.memory, 0, bytes);
    MPI_Barrier(WORLD);
    return window;
}

static inline void close_window(struct window window)
{
    MPI_Win_free(&window.win);
    CHECK(window.win == MPI_WIN_NULL);
    if (window.flavor == CREATED_ON_ALLOC_MEM)
        MPI_Free_mem(window.memory);
    else if (window.flavor == CREATED || window.flavor == DYNAMIC)
        free(window.memory);
    free(window.origins);
}

static inline struct window next_window(struct window window, MPI_Aint bytes)
{
    enum flavor next = window.flavor + 1;
    close_window(window);
    if (next == SHARED && !all_share_memory())
        next++;
    return next < FLAVORS ? open_window(next, bytes) : (struct window){.flavor = FLAVORS};
}

/* The displacement of a byte in a rank's memory. */
static inline MPI_Aint at(struct window window, int rank, MPI_Aint offset)
{
    return window.origins[rank] + offset;
}

static inline MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

/* `count` elements, each `stride` elements after the last. */
static inline MPI_Datatype strided(int count, int stride, MPI_Datatype element)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, element, &type);
    return committed(type);
}

#endif
