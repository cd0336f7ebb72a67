/* The calls that move no data, which libraries make in their inner loops and at each set-up. */
#include "answer_rows.h"

enum { DOUBLES = 6, TAG = 3 };

static MPI_Comm grid;
static MPI_Datatype strided;
static MPI_Group everyone;
static MPI_Info hints;
static MPI_Request unmatched[4];
static MPI_Status received;
static int key;
static double ones[DOUBLES] = {1, 1, 1, 1, 1, 1}, sums[DOUBLES];

ROW(comm_rank, bench_rank, MPI_Comm_rank(WORLD, &got))
ROW(comm_size, bench_ranks, MPI_Comm_size(grid, &got))
ROW(comm_compare, MPI_CONGRUENT, MPI_Comm_compare(WORLD, grid, &got))
ROW(test_inter, false, MPI_Comm_test_inter(grid, &got))
ROW(initialized, true, MPI_Initialized(&got))
ROW(wtime, true, got = MPI_Wtime() >= 0)
ROW(basic_size, sizeof(double), MPI_Type_size(MPI_DOUBLE, &got))
ROW(derived_size, 3 * sizeof(double), MPI_Type_size(strided, &got))
ROW(extent, 5 * sizeof(double), MPI_Aint lb, bytes; MPI_Type_get_extent(strided, &lb, &bytes);
    got = bytes)
ROW(envelope, MPI_COMBINER_VECTOR, int ints, addresses, types;
    MPI_Type_get_envelope(strided, &ints, &addresses, &types, &got))
ROW(get_count, DOUBLES, MPI_Get_count(&received, MPI_DOUBLE, &got))
ROW(pack_size, true, MPI_Pack_size(2, strided, WORLD, &got); got = got >= 48)
ROW(get_attr, true, void *value; MPI_Comm_get_attr(grid, key, &value, &got))
ROW(cart_rank, bench_rank, MPI_Cart_rank(grid, (int[]){bench_rank, 0}, &got))
ROW(cart_coords, bench_rank, int place[2]; MPI_Cart_coords(grid, bench_rank, 2, place); got = place[0])
ROW(cart_shift, (bench_rank + 1) % bench_ranks, int from; MPI_Cart_shift(grid, 0, 1, &from, &got))
ROW(translate, 1, MPI_Group_translate_ranks(everyone, 1, (int[]){1}, everyone, &got))
ROW(info_get, true, char value[8]; MPI_Info_get(hints, "colour", 7, value, &got))
ROW(reduce_local, 1, sums[0] = 0; MPI_Reduce_local(ones, sums, DOUBLES, MPI_DOUBLE, MPI_SUM);
    got = sums[0])

ROW(iprobe, false, MPI_Iprobe(MPI_ANY_SOURCE, TAG, WORLD, &got, MPI_STATUS_IGNORE))
ROW(test, false, MPI_Test(unmatched, &got, MPI_STATUS_IGNORE))
ROW(testany, false, int index; MPI_Testany(LENGTH(unmatched), unmatched, &index, &got, MPI_STATUS_IGNORE))
ROW(testall, false, MPI_Testall(LENGTH(unmatched), unmatched, &got, MPI_STATUSES_IGNORE))
ROW(testsome, 0, int indexes[LENGTH(unmatched)];
    MPI_Testsome(LENGTH(unmatched), unmatched, &got, indexes, MPI_STATUSES_IGNORE))

ROW(make_group, 1, MPI_Group group; MPI_Group_incl(everyone, 1, (int[]){1}, &group);
    MPI_Group_size(group, &got); MPI_Group_free(&group))
ROW(make_comm_group, bench_ranks, MPI_Group group; MPI_Comm_group(grid, &group);
    MPI_Group_size(group, &got); MPI_Group_free(&group))
ROW(make_type, 6 * sizeof(double), MPI_Datatype type; MPI_Type_contiguous(6, MPI_DOUBLE, &type);
    MPI_Type_commit(&type); MPI_Type_size(type, &got); MPI_Type_free(&type))
ROW(make_info, 1, MPI_Info info; MPI_Info_create(&info); MPI_Info_set(info, "colour", "red");
    MPI_Info_get_nkeys(info, &got); MPI_Info_free(&info))
ROW(make_memory, 7, int *block; MPI_Alloc_mem(5000, MPI_INFO_NULL, &block); got = block[0] = 7;
    MPI_Free_mem(block))
ROW(make_request, true, MPI_Request request; MPI_Send_init(ones, 1, MPI_DOUBLE, 0, TAG, WORLD, &request);
    MPI_Request_free(&request); got = request == MPI_REQUEST_NULL)

#define COUNT_RANKS(comm) &(int){1}, &got, 1, MPI_INT, MPI_SUM, comm

ROW(use_duplicate, bench_ranks, MPI_Comm comm; MPI_Comm_dup(WORLD, &comm);
    MPI_Allreduce(COUNT_RANKS(comm)); MPI_Comm_free(&comm))
ROW(use_persistent, bench_ranks, MPI_Request request; int one = 1;
    MPI_Allreduce_init(&one, &got, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request); MPI_Wait(&request, MPI_STATUS_IGNORE); MPI_Request_free(&request))
ROW(use_grid, bench_ranks, MPI_Comm comm; MPI_Cart_sub(grid, (int[]){true, false}, &comm);
    MPI_Comm_size(comm, &got); MPI_Comm_free(&comm))
ROW(use_node, bench_ranks, MPI_Comm comm;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    MPI_Comm_size(comm, &got); MPI_Comm_free(&comm))

static int fetch_from_rank_0(MPI_Win window, int *own)
{
    int got;
    *own = 7;
    MPI_Win_fence(0, window);
    MPI_Get(&got, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    return got;
}

ROW(use_allocated, 7, MPI_Win window; int *own;
    MPI_Win_allocate(5000, 1, MPI_INFO_NULL, WORLD, &own, &window); got = fetch_from_rank_0(window, own))
ROW(use_created, 7, MPI_Win window; static int own;
    MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, WORLD, &window); got = fetch_from_rank_0(window, &own))

static const struct answer_row rows[] = {
    {"ask", "Comm_rank", comm_rank},
    {"ask", "Comm_size", comm_size},
    {"ask", "Comm_compare", comm_compare},
    {"ask", "Comm_test_inter", test_inter},
    {"ask", "Initialized", initialized},
    {"ask", "Wtime", wtime},
    {"ask", "Type_size, basic", basic_size},
    {"ask", "Type_size, derived", derived_size},
    {"ask", "Type_get_extent", extent},
    {"ask", "Type_get_envelope", envelope},
    {"ask", "Get_count", get_count},
    {"ask", "Pack_size", pack_size},
    {"ask", "Comm_get_attr", get_attr},
    {"ask", "Cart_rank", cart_rank},
    {"ask", "Cart_coords", cart_coords},
    {"ask", "Cart_shift", cart_shift},
    {"ask", "Group_translate_ranks", translate},
    {"ask", "Info_get", info_get},
    {"ask", "Reduce_local", reduce_local},
    {"poll in vain", "Iprobe", iprobe},
    {"poll in vain", "Test", test},
    {"poll in vain", "Testany", testany},
    {"poll in vain", "Testall", testall},
    {"poll in vain", "Testsome", testsome},
    {"make and free", "a subgroup", make_group},
    {"make and free", "a communicator's group", make_comm_group},
    {"make and free", "a datatype", make_type},
    {"make and free", "an info", make_info},
    {"make and free", "memory", make_memory},
    {"make and free", "a persistent send", make_request},
    {"use once", "a duplicate", use_duplicate},
    {"use once", "a persistent allreduce", use_persistent},
    {"use once", "a row of a grid", use_grid},
    {"use once", "a node's communicator", use_node},
    {"use once", "an allocated window", use_allocated},
    {"use once", "a created window", use_created},
};

static void set_up(void)
{
    MPI_Cart_create(WORLD, 2, (int[]){bench_ranks, 1}, (int[]){true, true}, false, &grid);
    MPI_Type_vector(3, 1, 2, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    MPI_Comm_group(WORLD, &everyone);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "colour", "red");
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(grid, key, ones);
    MPI_Sendrecv(ones, DOUBLES, MPI_DOUBLE, 0, TAG, sums, DOUBLES, MPI_DOUBLE, 0, TAG, MPI_COMM_SELF,
                 &received);
    for (size_t i = 0; i < LENGTH(unmatched); i++)
        MPI_Irecv(NULL, 0, MPI_INT, (bench_rank + 1) % bench_ranks, TAG, grid, &unmatched[i]);
}

static void tear_down(void)
{
    for (size_t i = 0; i < LENGTH(unmatched); i++)
        MPI_Send(NULL, 0, MPI_INT, (bench_rank + bench_ranks - 1) % bench_ranks, TAG, grid);
    MPI_Waitall(LENGTH(unmatched), unmatched, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&grid);
    MPI_Comm_free_keyval(&key);
    MPI_Info_free(&hints);
    MPI_Group_free(&everyone);
    MPI_Type_free(&strided);
}

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    set_up();
    answer_rows(rows, LENGTH(rows));
    tear_down();
    bench_finalize();
}
