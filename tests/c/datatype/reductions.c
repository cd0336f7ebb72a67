/* MPI_Reduce_local, at counts that cover every vector body and remainder. */
#include "check.h"

#include <complex.h>
#include <limits.h>

enum { MOST = 130 };

/* In arrays of 1 to MOST elements, `a op b` gives `expected`, and the next element is untouched. */
#define CHECK_REDUCES(c_type, type, a, op, b, expected)                                            \
    for (int count = 1; count <= MOST; count++) {                                                  \
        c_type in[MOST + 1], inout[MOST + 1];                                                      \
        for (int i = 0; i <= count; i++)                                                           \
            in[i] = a, inout[i] = b;                                                               \
        MPI_Reduce_local(in, inout, count, type, op);                                              \
        for (int i = 0; i <= count; i++)                                                           \
            if (inout[i] != (c_type)(i < count ? expected : b))                                    \
                FAIL(#op " of " #type " is wrong at %d of %d", i, count);                          \
    }

#define CHECK_UNSIGNED(c_type, type)                                                               \
    CHECK_REDUCES(c_type, type, 0, MPI_MIN, (c_type)-1, 0)                                         \
    CHECK_REDUCES(c_type, type, (c_type)-1, MPI_MAX, 0, (c_type)-1)

static void unsigned_extremes_are_not_negative(void)
{
    CHECK_UNSIGNED(unsigned char, MPI_UNSIGNED_CHAR);
    CHECK_UNSIGNED(unsigned short, MPI_UNSIGNED_SHORT);
    CHECK_UNSIGNED(unsigned, MPI_UNSIGNED);
    CHECK_UNSIGNED(unsigned long, MPI_UNSIGNED_LONG);
    CHECK_UNSIGNED(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    CHECK_UNSIGNED(uint8_t, MPI_UINT8_T);
    CHECK_UNSIGNED(uint16_t, MPI_UINT16_T);
    CHECK_UNSIGNED(uint32_t, MPI_UINT32_T);
    CHECK_UNSIGNED(uint64_t, MPI_UINT64_T);
}

static void sums_wrap_and_never_saturate(void)
{
    CHECK_REDUCES(short, MPI_SHORT, 16384, MPI_SUM, 16384, SHRT_MIN);
    CHECK_REDUCES(signed char, MPI_SIGNED_CHAR, 64, MPI_SUM, 64, SCHAR_MIN);
    CHECK_REDUCES(unsigned char, MPI_UNSIGNED_CHAR, 200, MPI_SUM, 100, 44);
}

static void wide_and_complex_numbers_keep_their_precision(void)
{
    CHECK_REDUCES(long double, MPI_LONG_DOUBLE, 0x1p-63L, MPI_SUM, 1, 1 + 0x1p-63L);
    CHECK_REDUCES(long double, MPI_LONG_DOUBLE, -3, MPI_MIN, 2, -3);
    CHECK_REDUCES(__int128, MPI_INTEGER16, LONG_MAX, MPI_PROD, 4, (__int128)LONG_MAX * 4);
    CHECK_REDUCES(double complex, MPI_C_DOUBLE_COMPLEX, 1 + 2 * I, MPI_PROD, 3 + 4 * I, -5 + 10 * I);
    CHECK_REDUCES(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, I, MPI_PROD, I, -1);
}

static void logical_results_are_zero_or_one(void)
{
    CHECK_REDUCES(int, MPI_INT, 4, MPI_LAND, 2, 1);
    CHECK_REDUCES(long, MPI_LONG, 1L << 40, MPI_LXOR, 3, 0);
    CHECK_REDUCES(bool, MPI_C_BOOL, true, MPI_LOR, false, true);
    CHECK_REDUCES(unsigned char, MPI_BYTE, 12, MPI_BXOR, 10, 6);
}

static void maxloc_breaks_ties_by_the_lower_index(void)
{
    struct {
        long double value;
        int index;
    } in[] = {{2, 7}, {1, 0}, {5, 3}}, inout[] = {{1, 1}, {4, 9}, {5, 8}};
    MPI_Reduce_local(in, inout, 3, MPI_LONG_DOUBLE_INT, MPI_MAXLOC);
    CHECK(inout[0].value == 2 && inout[1].value == 4 && inout[2].value == 5);
    CHECK(inout[0].index == 7 && inout[1].index == 9 && inout[2].index == 3);
}

static MPI_Datatype two_ints;

static void subtract_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    CHECK(*type == two_ints);
    for (MPI_Count i = 0; i < 2 * *count; i++)
        ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type)
{
    subtract_large(in, inout, &(MPI_Count){*count}, type);
}

static void a_user_function_gets_its_operands_count_and_type(void)
{
    MPI_Op ops[2];
    MPI_Op_create(subtract, false, &ops[0]);
    MPI_Op_create_c(subtract_large, true, &ops[1]);
    MPI_Type_contiguous(2, MPI_INT, &two_ints);
    MPI_Type_commit(&two_ints);
    for (int i = 0; i < LENGTH(ops); i++) {
        int commutes, inout[] = {1, 2, 3, 4, 5};
        MPI_Reduce_local((int[]){10, 20, 30, 40}, inout, 2, two_ints, ops[i]);
        CHECK(memcmp(inout, (int[]){9, 18, 27, 36, 5}, sizeof inout) == 0);
        MPI_Op_commutative(ops[i], &commutes);
        CHECK_EQ(commutes, i);
        MPI_Op_free(&ops[i]);
        CHECK(ops[i] == MPI_OP_NULL);
    }
    MPI_Type_free(&two_ints);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(unsigned_extremes_are_not_negative);
    RUN(sums_wrap_and_never_saturate);
    RUN(wide_and_complex_numbers_keep_their_precision);
    RUN(logical_results_are_zero_or_one);
    RUN(maxloc_breaks_ties_by_the_lower_index);
    RUN(a_user_function_gets_its_operands_count_and_type);
    return test_finish();
}
