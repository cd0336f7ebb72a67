/* Layouts that applications send, each as a datatype and as the loop that a user would write. */
#ifndef DATATYPE_SHAPES_H
#define DATATYPE_SHAPES_H

#include "harness.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One size of one shape. */
struct problem {
    /* The number of items, or the sides of a face or matrix. */
    int n, m;
    /* For lists: where each item is, and its length if that varies. */
    int *index, *length;
    /* A message is `count` elements of the datatype. */
    int count;
    size_t memory_bytes, packed_bytes;
};

typedef void copy_loop(const struct problem *, void *restrict memory, void *restrict packed);

struct shape {
    const char *name;
    /* A problem that packs to about this many bytes. */
    struct problem (*plan)(size_t bytes);
    MPI_Datatype (*describe)(const struct problem *);
    copy_loop *pack, *unpack;
    /* The largest size that is run. Sparse shapes would need gigabytes for more. */
    size_t most_bytes;
};

/* Makes both directions from `name##_loop`, in which MOVE then folds to one assignment. */
#define MOVE(in_memory, in_packed) (packing ? ((in_packed) = (in_memory)) : ((in_memory) = (in_packed)))
#define BOTH_DIRECTIONS(name)                                                                      \
    static void name##_pack(const struct problem *p, void *restrict memory, void *restrict packed) \
    {                                                                                              \
        name##_loop(*p, memory, packed, true);                                                     \
    }                                                                                              \
    static void name##_unpack(const struct problem *p, void *restrict memory,                      \
                              void *restrict packed)                                               \
    {                                                                                              \
        name##_loop(*p, memory, packed, false);                                                    \
    }
#define LOOP static inline __attribute__((always_inline)) void

static struct problem items(size_t bytes, size_t packed_item, size_t memory_per_item)
{
    size_t n = bytes / packed_item;
    return (struct problem){
        .n = n, .count = 1, .memory_bytes = n * memory_per_item, .packed_bytes = n * packed_item};
}

/* As `items`, arranged as n by m, nearly square. */
static struct problem rectangle(size_t bytes, size_t packed_item, size_t memory_per_item)
{
    int n = sqrt(bytes / packed_item), m = bytes / packed_item / n;
    struct problem p = items((size_t)n * m * packed_item, packed_item, memory_per_item);
    p.n = n;
    p.m = m;
    return p;
}

static MPI_Datatype vector(int count, int block, int stride, MPI_Datatype old)
{
    MPI_Datatype type;
    MPI_Type_vector(count, block, stride, old, &type);
    return type;
}

/* Frees `old`. */
static MPI_Datatype resized(MPI_Datatype old, MPI_Aint extent)
{
    MPI_Datatype type;
    MPI_Type_create_resized(old, 0, extent, &type);
    MPI_Type_free(&old);
    return type;
}

/* Every `stride`th element: a colour of an image, the real parts, a variable of a flow field. */
#define STRIDED(name, element, mpi_element, stride)                                                \
    static struct problem name##_plan(size_t bytes)                                                \
    {                                                                                              \
        return items(bytes, sizeof(element), stride * sizeof(element));                            \
    }                                                                                              \
    static MPI_Datatype name##_type(const struct problem *p)                                       \
    {                                                                                              \
        return vector(p->n, 1, stride, mpi_element);                                               \
    }                                                                                              \
    LOOP name##_loop(struct problem p, element *memory, element *packed, bool packing)             \
    {                                                                                              \
        for (long i = 0; i < p.n; i++)                                                             \
            MOVE(memory[i * stride], packed[i]);                                                   \
    }                                                                                              \
    BOTH_DIRECTIONS(name)

STRIDED(colour, unsigned char, MPI_UNSIGNED_CHAR, 3)
STRIDED(real_parts, float, MPI_FLOAT, 2)
STRIDED(variable, double, MPI_DOUBLE, 5)

/* Faces of a stencil's grid, which has one ghost cell at each end of the two long sides. */
enum { THICKNESS = 18, HALO = 2 };

static MPI_Datatype face(int sizes[3], int subsizes[3], MPI_Datatype element)
{
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, subsizes, (int[]){1, 1, 1}, MPI_ORDER_C, element, &type);
    return type;
}

/* Across the fastest dimension: HALO floats of each row. */
static struct problem x_face_plan(size_t bytes)
{
    struct problem p = rectangle(bytes, HALO * sizeof(float), 0);
    p.memory_bytes = sizeof(float[p.n + 2][p.m + 2][THICKNESS]);
    return p;
}

static MPI_Datatype x_face_type(const struct problem *p)
{
    return face((int[]){p->n + 2, p->m + 2, THICKNESS}, (int[]){p->n, p->m, HALO}, MPI_FLOAT);
}

LOOP x_face_loop(struct problem p, void *memory, float *packed, bool packing)
{
    float(*grid)[p.m + 2][THICKNESS] = memory;
    for (int z = 1; z <= p.n; z++)
        for (int y = 1; y <= p.m; y++)
            for (int x = 1; x <= HALO; x++)
                MOVE(grid[z][y][x], *packed++);
}
BOTH_DIRECTIONS(x_face)

/* Across the middle dimension: one row of doubles in each plane. */
static struct problem y_face_plan(size_t bytes)
{
    struct problem p = rectangle(bytes, sizeof(double), 0);
    p.memory_bytes = sizeof(double[p.n + 2][THICKNESS][p.m + 2]);
    return p;
}

static MPI_Datatype y_face_type(const struct problem *p)
{
    return face((int[]){p->n + 2, THICKNESS, p->m + 2}, (int[]){p->n, 1, p->m}, MPI_DOUBLE);
}

LOOP y_face_loop(struct problem p, void *memory, double *packed, bool packing)
{
    double(*grid)[THICKNESS][p.m + 2] = memory;
    for (int z = 1; z <= p.n; z++)
        for (int x = 1; x <= p.m; x++)
            MOVE(grid[z][1][x], *packed++);
}
BOTH_DIRECTIONS(y_face)

/* An array of structs, of which some fields are sent. */
struct particle {
    double position[3], velocity[3];
    float charge, mass;
    int id;
    short cell;
    char species;
};

struct __attribute__((packed)) ghost {
    double position[3];
    float charge;
    int id;
    char species;
};

static struct problem particles_plan(size_t bytes)
{
    struct problem p = items(bytes, sizeof(struct ghost), sizeof(struct particle));
    p.count = p.n;
    return p;
}

static MPI_Datatype particles_type(const struct problem *p)
{
    (void)p;
    MPI_Aint offsets[] = {offsetof(struct particle, position), offsetof(struct particle, charge),
                          offsetof(struct particle, id), offsetof(struct particle, species)};
    MPI_Datatype fields, types[] = {MPI_DOUBLE, MPI_FLOAT, MPI_INT, MPI_CHAR};
    MPI_Type_create_struct(4, (int[]){3, 1, 1, 1}, offsets, types, &fields);
    return resized(fields, sizeof(struct particle));
}

LOOP move_particle(struct particle *particle, struct ghost *ghost, bool packing)
{
    for (int d = 0; d < 3; d++)
        MOVE(particle->position[d], ghost->position[d]);
    MOVE(particle->charge, ghost->charge);
    MOVE(particle->id, ghost->id);
    MOVE(particle->species, ghost->species);
}

LOOP particles_loop(struct problem p, struct particle *memory, struct ghost *packed, bool packing)
{
    for (int i = 0; i < p.n; i++)
        move_particle(&memory[i], &packed[i], packing);
}
BOTH_DIRECTIONS(particles)

/* A rising list that picks one item at random from every SPARSITY. */
enum { SPARSITY = 4 };

static struct problem listed(size_t bytes, size_t packed_item, size_t memory_item)
{
    struct problem p = items(bytes, packed_item, SPARSITY * memory_item);
    p.index = bench_allocate(p.n * sizeof *p.index);
    srand(1);
    for (int i = 0; i < p.n; i++)
        p.index[i] = i * SPARSITY + rand() % SPARSITY;
    return p;
}

static MPI_Datatype list_of(const struct problem *p, MPI_Datatype item)
{
    MPI_Datatype type;
    MPI_Type_create_indexed_block(p->n, 1, p->index, item, &type);
    return type;
}

/* The particles near a boundary. */
static struct problem particle_list_plan(size_t bytes)
{
    return listed(bytes, sizeof(struct ghost), sizeof(struct particle));
}

static MPI_Datatype particle_list_type(const struct problem *p)
{
    MPI_Datatype particle = particles_type(p), type = list_of(p, particle);
    MPI_Type_free(&particle);
    return type;
}

LOOP particle_list_loop(struct problem p, struct particle *memory, struct ghost *packed,
                        bool packing)
{
    for (int i = 0; i < p.n; i++)
        move_particle(&memory[p.index[i]], &packed[i], packing);
}
BOTH_DIRECTIONS(particle_list)

/* The shared nodes of an unstructured mesh, in no order. */
static struct problem nodes_plan(size_t bytes)
{
    struct problem p = listed(bytes, sizeof(double), sizeof(double));
    for (int i = p.n - 1; i > 0; i--) {
        int j = rand() % (i + 1), swapped = p.index[j];
        p.index[j] = p.index[i];
        p.index[i] = swapped;
    }
    return p;
}

static MPI_Datatype nodes_type(const struct problem *p)
{
    return list_of(p, MPI_DOUBLE);
}

LOOP nodes_loop(struct problem p, double *memory, double *packed, bool packing)
{
    for (int i = 0; i < p.n; i++)
        MOVE(memory[p.index[i]], packed[i]);
}
BOTH_DIRECTIONS(nodes)

/* Listed points of three floats, as in seismic codes. */
static struct problem points_plan(size_t bytes)
{
    return listed(bytes, sizeof(float[3]), sizeof(float[3]));
}

static MPI_Datatype points_type(const struct problem *p)
{
    MPI_Datatype point;
    MPI_Type_contiguous(3, MPI_FLOAT, &point);
    MPI_Datatype type = list_of(p, point);
    MPI_Type_free(&point);
    return type;
}

LOOP points_loop(struct problem p, float (*memory)[3], float (*packed)[3], bool packing)
{
    for (int i = 0; i < p.n; i++)
        for (int d = 0; d < 3; d++)
            MOVE(memory[p.index[i]][d], packed[i][d]);
}
BOTH_DIRECTIONS(points)

/* Rows of a sparse matrix, of 1 to 7 doubles each. */
static struct problem rows_plan(size_t bytes)
{
    struct problem p = listed(bytes, sizeof(double[4]), sizeof(double[7]));
    p.length = bench_allocate(p.n * sizeof *p.length);
    p.packed_bytes = 0;
    for (int i = 0; i < p.n; i++) {
        p.index[i] *= 7;
        p.length[i] = 1 + rand() % 7;
        p.packed_bytes += p.length[i] * sizeof(double);
    }
    return p;
}

static MPI_Datatype rows_type(const struct problem *p)
{
    MPI_Datatype type;
    MPI_Type_indexed(p->n, p->length, p->index, MPI_DOUBLE, &type);
    return type;
}

LOOP rows_loop(struct problem p, double *memory, double *packed, bool packing)
{
    for (int i = 0; i < p.n; i++)
        for (int j = 0; j < p.length[i]; j++)
            MOVE(memory[p.index[i] + j], *packed++);
}
BOTH_DIRECTIONS(rows)

/* The columns of a matrix, one after another, as a parallel FFT sends them. */
#define TRANSPOSED(name, element, mpi_element)                                                     \
    static struct problem name##_plan(size_t bytes)                                                \
    {                                                                                              \
        struct problem p = rectangle(bytes, sizeof(element), sizeof(element));                     \
        p.count = p.m;                                                                             \
        return p;                                                                                  \
    }                                                                                              \
    static MPI_Datatype name##_type(const struct problem *p)                                       \
    {                                                                                              \
        return resized(vector(p->n, 1, p->m, mpi_element), sizeof(element));                       \
    }                                                                                              \
    LOOP name##_loop(struct problem p, element *memory, element *packed, bool packing)             \
    {                                                                                              \
        for (long column = 0; column < p.m; column++)                                              \
            for (long row = 0; row < p.n; row++)                                                   \
                MOVE(memory[row * p.m + column], *packed++);                                       \
    }                                                                                              \
    BOTH_DIRECTIONS(name)

TRANSPOSED(float_columns, float, MPI_FLOAT)
TRANSPOSED(complex_columns, double complex, MPI_C_DOUBLE_COMPLEX)

/* A face of a lattice of SU(3) vectors, stored as the even sites and then the odd ones. */
enum { SITES_PER_ROW = 4 };
typedef struct {
    float complex colour[3];
} su3_vector;

static struct problem lattice_plan(size_t bytes)
{
    return items(bytes, 2 * sizeof(su3_vector), 2 * SITES_PER_ROW * sizeof(su3_vector));
}

static MPI_Datatype lattice_type(const struct problem *p)
{
    MPI_Datatype type, parity = vector(p->n, 6, 6 * SITES_PER_ROW, MPI_FLOAT);
    MPI_Type_create_hvector(2, 1, (p->memory_bytes / 2) + sizeof(su3_vector), parity, &type);
    MPI_Type_free(&parity);
    return type;
}

LOOP lattice_loop(struct problem p, su3_vector *memory, su3_vector *packed, bool packing)
{
    for (long parity = 0; parity < 2; parity++)
        for (long row = 0; row < p.n; row++)
            MOVE(memory[(parity * p.n + row) * SITES_PER_ROW + parity], *packed++);
}
BOTH_DIRECTIONS(lattice)

#define SHAPE(title, name, megabytes)                                                              \
    {title, name##_plan, name##_type, name##_pack, name##_unpack, megabytes * 1000000}

static const struct shape shapes[] = {
    SHAPE("strided bytes", colour, 4),
    SHAPE("strided floats", real_parts, 100),
    SHAPE("strided doubles", variable, 4),
    SHAPE("x face", x_face, 4),
    SHAPE("y face", y_face, 4),
    SHAPE("particles", particles, 100),
    SHAPE("particle list", particle_list, 4),
    SHAPE("shuffled doubles", nodes, 4),
    SHAPE("point list", points, 4),
    SHAPE("sparse rows", rows, 4),
    SHAPE("float transpose", float_columns, 4),
    SHAPE("complex transpose", complex_columns, 100),
    SHAPE("lattice", lattice, 4),
};

#endif
