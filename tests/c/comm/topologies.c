/* Cartesian, graph and distributed graph topologies (chapter 8). Needs 7 ranks. */
#include "comm.h"

static int kind_of(MPI_Comm comm)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

/* Two closed rows of three periodic columns. The seventh rank is left out. */
static MPI_Comm new_grid(void)
{
    MPI_Comm grid;
    MPI_Cart_create(WORLD, 2, (int[]){2, 3}, (int[]){0, 1}, 0, &grid);
    CHECK_EQ(grid == MPI_COMM_NULL, world_rank == 6);
    return grid;
}

static void grid_queries(void)
{
    MPI_Comm original = new_grid(), grid;
    int rank, row = world_rank / 3, column = world_rank % 3;
    MPI_Cart_map(WORLD, 2, (int[]){2, 3}, (int[]){0, 1}, &rank);
    CHECK_EQ(rank, world_rank < 6 ? world_rank : MPI_UNDEFINED);
    if (original == MPI_COMM_NULL)
        return;
    MPI_Comm_dup(original, &grid);
    MPI_Comm_free(&original);
    CHECK_EQ(kind_of(grid), MPI_CART);

    int count, dims[2], periods[2], coords[2], before, after;
    MPI_Cartdim_get(grid, &count);
    MPI_Cart_get(grid, 2, dims, periods, coords);
    CHECK(count == 2 && dims[0] == 2 && dims[1] == 3 && !periods[0] && periods[1]);
    CHECK(coords[0] == row && coords[1] == column);
    MPI_Cart_coords(grid, 5, 2, coords);
    CHECK(coords[0] == 1 && coords[1] == 2);
    MPI_Cart_rank(grid, (int[]){1, -4}, &rank);
    CHECK_EQ(rank, 5);

    MPI_Cart_shift(grid, 0, 1, &before, &after);
    CHECK_EQ(before, row == 0 ? MPI_PROC_NULL : column);
    CHECK_EQ(after, row == 1 ? MPI_PROC_NULL : 3 + column);
    MPI_Cart_shift(grid, 1, -7, &before, &after);
    CHECK_EQ(before, 3 * row + (column + 1) % 3);
    CHECK_EQ(after, 3 * row + (column + 2) % 3);
    check_and_free(grid);
}

static void subgrids(void)
{
    MPI_Comm grid = new_grid(), part;
    if (grid == MPI_COMM_NULL)
        return;
    int length, periodic, coordinate, count;
    MPI_Cart_sub(grid, (int[]){1, 0}, &part);
    MPI_Cart_get(part, 1, &length, &periodic, &coordinate);
    CHECK(length == 2 && !periodic && coordinate == world_rank / 3);
    CHECK_EQ(world_rank_of(group_of(part), 1), 3 + world_rank % 3);
    check_and_free(part);

    MPI_Cart_sub(grid, (int[]){0, 0}, &part);
    MPI_Cartdim_get(part, &count);
    CHECK(count == 0 && size_of(part) == 1);
    check_and_free(part);
    MPI_Comm_free(&grid);
}

static void balanced_dimensions(void)
{
    int plane[2] = {0}, box[3] = {0}, slab[3] = {0, 3, 0};
    MPI_Dims_create(72, 2, plane);
    CHECK(plane[0] == 9 && plane[1] == 8);
    MPI_Dims_create(100000, 3, box);
    CHECK(box[0] == 50 && box[1] == 50 && box[2] == 40);
    /* 20 x 18 x 14 has the same spread. */
    memset(box, 0, sizeof box);
    MPI_Dims_create(5040, 3, box);
    CHECK(box[0] == 21 && box[1] == 16 && box[2] == 15);
    /* 14 x 12 x 12 x 7 x 7 has the same largest and smallest. */
    int five[5] = {0};
    MPI_Dims_create(98784, 5, five);
    CHECK(memcmp(five, (int[]){14, 14, 9, 8, 7}, sizeof five) == 0);
    MPI_Dims_create(6, 3, slab);
    CHECK(slab[0] == 2 && slab[1] == 3 && slab[2] == 1);
}

static void whole_graph(void)
{
    const int index[] = {2, 3, 4, 6}, edges[] = {1, 3, 0, 3, 0, 2};
    MPI_Comm graph;
    MPI_Graph_create(WORLD, 4, index, edges, 0, &graph);
    CHECK_EQ(graph == MPI_COMM_NULL, world_rank >= 4);
    if (graph == MPI_COMM_NULL)
        return;
    CHECK_EQ(kind_of(graph), MPI_GRAPH);

    int nodes, edge_count, degree, index_back[4], edges_back[6], neighbors[2];
    MPI_Graphdims_get(graph, &nodes, &edge_count);
    MPI_Graph_get(graph, nodes, edge_count, index_back, edges_back);
    CHECK(memcmp(index_back, index, sizeof index) == 0);
    CHECK(memcmp(edges_back, edges, sizeof edges) == 0);
    MPI_Graph_neighbors_count(graph, 3, &degree);
    MPI_Graph_neighbors(graph, 3, 2, neighbors);
    CHECK(degree == 2 && neighbors[0] == 0 && neighbors[1] == 2);
    check_and_free(graph);
}

/* Each rank has an edge to the next, whose weight is ten more than its source. */
static void check_ring(MPI_Comm ring, bool has_weights)
{
    int in, out, weighted, source, destination, in_weight = -1, out_weight = -1;
    CHECK_EQ(kind_of(ring), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    CHECK(in == 1 && out == 1 && weighted == has_weights);
    MPI_Dist_graph_neighbors(ring, 1, &source, &in_weight, 1, &destination, &out_weight);
    CHECK(source == (world_rank + 6) % 7 && destination == (world_rank + 1) % 7);
    if (has_weights)
        CHECK(in_weight == 10 + source && out_weight == 10 + world_rank);
    check_and_free(ring);
}

static void distributed_graphs(void)
{
    MPI_Comm ring;
    int left = (world_rank + 6) % 7, right = (world_rank + 1) % 7;
    int *volatile unweighted = MPI_UNWEIGHTED; /* Hides from gcc that it is no real array. */
    MPI_Dist_graph_create_adjacent(WORLD, 1, &left, unweighted, 1, &right, unweighted,
                                   MPI_INFO_NULL, 0, &ring);
    check_ring(ring, false);

    /* Each rank names an edge that it has nothing to do with. */
    int source = (world_rank + 3) % 7, destination = (source + 1) % 7, weight = 10 + source;
    MPI_Dist_graph_create(WORLD, 1, &source, (int[]){1}, &destination, &weight, MPI_INFO_NULL, 0,
                          &ring);
    check_ring(ring, true);
}

static void bad_shapes_are_named(void)
{
    test_return_errors();
    MPI_Comm comm, grid = new_grid();
    int value, closed[2] = {0};
    CHECK_EQ(kind_of(WORLD), MPI_UNDEFINED);
    CHECK_ERROR(MPI_Cartdim_get(WORLD, &value), MPI_ERR_TOPOLOGY);
    CHECK_ERROR(MPI_Cart_create(WORLD, 2, (int[]){65536, 65536}, closed, 0, &comm), MPI_ERR_ARG,
                "7 ranks");
    CHECK_ERROR(MPI_Cart_create(WORLD, 2, (int[]){1, -2}, closed, 0, &comm), MPI_ERR_DIMS, "-2");
    CHECK_ERROR(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS, "7");
    CHECK_ERROR(MPI_Graph_create(WORLD, 1, (int[]){1}, (int[]){4}, 0, &comm), MPI_ERR_ARG, "4");
    if (grid == MPI_COMM_NULL)
        return;
    CHECK_ERROR(MPI_Cart_rank(grid, (int[]){2, 0}, &value), MPI_ERR_ARG, "coords[0] = 2");
    CHECK_ERROR(MPI_Cart_shift(grid, 2, 1, &value, &value), MPI_ERR_ARG, "direction = 2");
    CHECK_ERROR(MPI_Cart_coords(grid, 6, 2, closed), MPI_ERR_RANK, "6");
    MPI_Comm_free(&grid);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(grid_queries);
    RUN(subgrids);
    RUN(balanced_dimensions);
    RUN(whole_graph);
    RUN(distributed_graphs);
    RUN(bad_shapes_are_named);
    return test_finish();
}
