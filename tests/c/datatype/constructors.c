/* What each constructor selects, its bounds, and the arguments that decoding gives back. */
#include "check.h"

#include <stddef.h>

/* From an array in which each int is its own index, the type picks these. Frees the type. */
#define CHECK_PICKS(type, ...)                                                                     \
    check_picks(type, (int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__})))
#define CHECK_ARRAY(array, type, ...)                                                              \
    CHECK(memcmp(array, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})) == 0)

enum { REACH = 100 };

static void check_picks(MPI_Datatype type, const int *expected, int count)
{
    int indices[2 * REACH], picked[REACH], received;
    for (int i = 0; i < LENGTH(indices); i++)
        indices[i] = i - REACH;
    MPI_Status status;
    MPI_Type_commit(&type);
    MPI_Sendrecv(indices + REACH, 1, type, 0, 0, picked, REACH, MPI_INT, 0, 0, MPI_COMM_SELF,
                 &status);
    MPI_Get_count(&status, MPI_INT, &received);
    CHECK_EQ(received, count);
    for (int i = 0; i < count; i++)
        CHECK_EQ(picked[i], expected[i]);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void check_bounds(MPI_Datatype type, MPI_Aint lb, MPI_Aint extent, MPI_Aint true_lb,
                         MPI_Aint true_extent)
{
    MPI_Aint found_lb, found_extent;
    MPI_Type_get_extent(type, &found_lb, &found_extent);
    CHECK_EQ(found_lb, lb);
    CHECK_EQ(found_extent, extent);
    MPI_Type_get_true_extent(type, &found_lb, &found_extent);
    CHECK_EQ(found_lb, true_lb);
    CHECK_EQ(found_extent, true_extent);
}

/* The arguments of the type that was last decoded. */
static int integers[16];
static MPI_Aint addresses[4];
static MPI_Count large_counts[8];
static MPI_Datatype types[4];

static void decode(MPI_Datatype type, int combiner, int ints, int aints, int counts, int datatypes)
{
    MPI_Count found[4];
    int found_combiner;
    MPI_Type_get_envelope_c(type, &found[0], &found[1], &found[2], &found[3], &found_combiner);
    CHECK_EQ(found_combiner, combiner);
    CHECK_ARRAY(found, MPI_Count, ints, aints, counts, datatypes);
    if (counts > 0)
        MPI_Type_get_contents_c(type, ints, aints, counts, datatypes, integers, addresses,
                                large_counts, types);
    else
        MPI_Type_get_contents(type, ints, aints, datatypes, integers, addresses, types);
}

static void vectors(void)
{
    MPI_Datatype type;
    MPI_Type_contiguous(3, MPI_INT, &type);
    decode(type, MPI_COMBINER_CONTIGUOUS, 1, 0, 0, 1);
    CHECK(integers[0] == 3 && types[0] == MPI_INT);
    CHECK_PICKS(type, 0, 1, 2);

    MPI_Type_vector(3, 2, -4, MPI_INT, &type);
    check_bounds(type, -32, 40, -32, 40);
    decode(type, MPI_COMBINER_VECTOR, 3, 0, 0, 1);
    CHECK_ARRAY(integers, int, 3, 2, -4);
    CHECK_PICKS(type, 0, 1, -4, -3, -8, -7);

    MPI_Type_create_hvector(2, 3, 4, MPI_INT, &type);
    decode(type, MPI_COMBINER_HVECTOR, 2, 1, 0, 1);
    CHECK_EQ(addresses[0], 4);
    CHECK_PICKS(type, 0, 1, 2, 1, 2, 3);
}

static void lists(void)
{
    MPI_Datatype type;
    MPI_Type_indexed(3, (int[]){2, 0, 1}, (int[]){5, -90, 1}, MPI_INT, &type);
    check_bounds(type, 4, 24, 4, 24);
    decode(type, MPI_COMBINER_INDEXED, 7, 0, 0, 1);
    CHECK_ARRAY(integers, int, 3, 2, 0, 1, 5, -90, 1);
    CHECK_PICKS(type, 5, 6, 1);

    MPI_Type_create_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){-8, 12}, MPI_INT, &type);
    decode(type, MPI_COMBINER_HINDEXED, 3, 2, 0, 1);
    CHECK_ARRAY(addresses, MPI_Aint, -8, 12);
    CHECK_PICKS(type, -2, 3, 4);

    MPI_Type_create_indexed_block(2, 2, (int[]){7, 1}, MPI_INT, &type);
    decode(type, MPI_COMBINER_INDEXED_BLOCK, 4, 0, 0, 1);
    CHECK_ARRAY(integers, int, 2, 2, 7, 1);
    CHECK_PICKS(type, 7, 8, 1, 2);

    MPI_Type_create_hindexed_block_c(2, 1, (MPI_Count[]){40, 8}, MPI_INT, &type);
    decode(type, MPI_COMBINER_HINDEXED_BLOCK, 0, 0, 4, 1);
    CHECK_ARRAY(large_counts, MPI_Count, 2, 1, 40, 8);
    CHECK_PICKS(type, 10, 2);
}

static void arrays(void)
{
    MPI_Datatype type;
    MPI_Type_create_subarray(2, (int[]){4, 5}, (int[]){2, 2}, (int[]){1, 3}, MPI_ORDER_C, MPI_INT,
                             &type);
    check_bounds(type, 0, 80, 32, 28);
    decode(type, MPI_COMBINER_SUBARRAY, 8, 0, 0, 1);
    CHECK_ARRAY(integers, int, 2, 4, 5, 2, 2, 1, 3, MPI_ORDER_C);
    CHECK_PICKS(type, 8, 9, 13, 14);

    MPI_Type_create_subarray_c(2, (MPI_Count[]){4, 5}, (MPI_Count[]){2, 2}, (MPI_Count[]){1, 3},
                               MPI_ORDER_FORTRAN, MPI_INT, &type);
    decode(type, MPI_COMBINER_SUBARRAY, 2, 0, 6, 1);
    CHECK_ARRAY(integers, int, 2, MPI_ORDER_FORTRAN);
    CHECK_PICKS(type, 13, 14, 17, 18);

    int distributions[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    MPI_Type_create_darray(4, 3, 2, (int[]){3, 7}, distributions,
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG, 2}, (int[]){2, 2}, MPI_ORDER_C,
                           MPI_INT, &type);
    decode(type, MPI_COMBINER_DARRAY, 12, 0, 0, 1);
    CHECK_ARRAY(integers, int, 4, 3, 2, 3, 7, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC,
                MPI_DISTRIBUTE_DFLT_DARG, 2, 2, 2, MPI_ORDER_C);
    CHECK_PICKS(type, 16, 17, 20);
}

/* MPICH and Open MPI give the structs these bounds, and Open MPI the vectors too. */
static void the_padding_of_a_misaligned_part_counts(void)
{
    MPI_Datatype inner, outer;
    MPI_Type_create_hvector(3, 4, 25, MPI_INT, &inner);
    check_bounds(inner, 0, 68, 0, 66);
    MPI_Type_create_hvector(2, 3, 273, inner, &outer);
    check_bounds(outer, 0, 480, 0, 475);
    MPI_Type_free(&outer);
    MPI_Type_free(&inner);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 17},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE_INT}, &outer);
    check_bounds(outer, 0, 40, 0, 29);
    MPI_Type_free(&outer);
    /* Here only the part's lower bound is off the alignment. */
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){4, 8},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &inner);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 0},
                           (MPI_Datatype[]){MPI_INT, inner}, &outer);
    check_bounds(outer, 0, 24, 0, 16);
    MPI_Type_free(&outer);
    MPI_Type_free(&inner);
}

static void a_struct_is_padded_unless_it_has_explicit_bounds(void)
{
    MPI_Datatype padded, resized, outer;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &padded);
    check_bounds(padded, 0, 16, 0, 9);
    MPI_Type_create_resized(padded, -3, 13, &resized);
    MPI_Type_contiguous(2, resized, &outer);
    check_bounds(outer, -3, 26, 0, 22);

    MPI_Type_free(&padded);
    MPI_Type_free(&resized);
    decode(outer, MPI_COMBINER_CONTIGUOUS, 1, 0, 0, 1);
    resized = types[0];
    decode(resized, MPI_COMBINER_RESIZED, 0, 2, 0, 1);
    CHECK_ARRAY(addresses, MPI_Aint, -3, 13);
    padded = types[0];
    decode(padded, MPI_COMBINER_STRUCT, 3, 2, 0, 2);
    CHECK(types[0] == MPI_DOUBLE && types[1] == MPI_CHAR);
    MPI_Type_free(&padded);
    MPI_Type_free(&resized);
    MPI_Type_free(&outer);
}

static void a_field_with_stride_zero_repeats(void)
{
    MPI_Datatype repeated, type;
    MPI_Type_vector(3, 1, 0, MPI_INT, &repeated);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 12},
                           (MPI_Datatype[]){repeated, MPI_INT}, &type);
    MPI_Type_free(&repeated);
    CHECK_PICKS(type, 0, 0, 0, 3);
}

static void a_size_past_int_is_undefined_in_an_int(void)
{
    MPI_Datatype type;
    MPI_Count large_size;
    int size;
    MPI_Type_contiguous_c(1LL << 40, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_size_c(type, &large_size);
    MPI_Type_size(type, &size);
    CHECK_EQ(large_size, 1LL << 42);
    CHECK_EQ(size, MPI_UNDEFINED);
    MPI_Type_free(&type);
}

static void predefined_types_match_the_compiler(void)
{
#define PAIR(value) sizeof(struct { value v; int i; })
    const struct {
        MPI_Datatype type;
        MPI_Aint extent;
    } rows[] = {
        {MPI_WCHAR, sizeof(wchar_t)},         {MPI_C_BOOL, sizeof(bool)},
        {MPI_LONG, sizeof(long)},             {MPI_AINT, sizeof(MPI_Aint)},
        {MPI_OFFSET, sizeof(MPI_Offset)},     {MPI_LONG_DOUBLE, sizeof(long double)},
        {MPI_SHORT_INT, PAIR(short)},         {MPI_DOUBLE_INT, PAIR(double)},
        {MPI_LONG_DOUBLE_INT, PAIR(long double)},
        {MPI_C_LONG_DOUBLE_COMPLEX, sizeof(long double _Complex)},
        {MPI_INTEGER16, sizeof(__int128)},    {MPI_REAL2, 2},
    };
    for (int i = 0; i < LENGTH(rows); i++) {
        MPI_Aint lb, extent;
        MPI_Type_get_extent(rows[i].type, &lb, &extent);
        CHECK_EQ(extent, rows[i].extent);
    }
}

static void types_are_selected_by_their_properties(void)
{
    MPI_Datatype type, again;
    int size;
    MPI_Type_create_f90_real(12, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(12, MPI_UNDEFINED, &again);
    CHECK(type == again);
    decode(type, MPI_COMBINER_F90_REAL, 2, 0, 0, 0);
    CHECK_ARRAY(integers, int, 12, MPI_UNDEFINED);
    double sum = 2;
    MPI_Reduce_local(&(double){0.5}, &sum, 1, type, MPI_SUM);
    CHECK(sum == 2.5);

    MPI_Type_create_f90_integer(3, &type);
    MPI_Type_size(type, &size);
    CHECK_EQ(size, 2);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    CHECK(type == MPI_COMPLEX16);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    CHECK(type == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_BYTE, MPI_FLOAT, &type);
    CHECK(type == MPI_DATATYPE_NULL);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(vectors);
    RUN(lists);
    RUN(arrays);
    RUN(the_padding_of_a_misaligned_part_counts);
    RUN(a_struct_is_padded_unless_it_has_explicit_bounds);
    RUN(a_field_with_stride_zero_repeats);
    RUN(a_size_past_int_is_undefined_in_an_int);
    RUN(predefined_types_match_the_compiler);
    RUN(types_are_selected_by_their_properties);
    return test_finish();
}
