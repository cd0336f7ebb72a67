/* Bad input gets its error class, and a message that names the cause. */
#include "check.h"

static MPI_Datatype type;
static int data[8], packed[8];

static void an_uncommitted_type(void)
{
    test_return_errors();
    MPI_Type_contiguous(2, MPI_INT, &type);
    CHECK_ERROR(MPI_Send(data, 1, type, 0, 0, MPI_COMM_SELF), MPI_ERR_TYPE, "not committed");
    CHECK_ERROR(MPI_Pack(data, 1, type, packed, sizeof packed, &(int){0}, MPI_COMM_SELF),
                MPI_ERR_TYPE, "not committed");
    MPI_Type_free(&type);
}

static void constructor_arguments(void)
{
    test_return_errors();
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT, "count = -1");
    CHECK_ERROR(MPI_Type_vector(1, -2, 1, MPI_INT, &type), MPI_ERR_ARG, "blocklength = -2");
    CHECK_ERROR(MPI_Type_indexed(2, (int[]){1, -3}, data, MPI_INT, &type), MPI_ERR_ARG,
                "array_of_blocklengths[1] = -3");
    CHECK_ERROR(MPI_Type_dup(MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    CHECK_ERROR(MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2}, MPI_ORDER_C,
                                         MPI_INT, &type),
                MPI_ERR_ARG, "array_of_starts[0] = 2");
    CHECK_ERROR(MPI_Type_create_darray(4, 0, 1, (int[]){9}, (int[]){MPI_DISTRIBUTE_BLOCK},
                                       (int[]){2}, (int[]){4}, MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG, "array_of_dargs[0] = 2");
    CHECK_ERROR(MPI_Type_create_f90_real(40, 1, &type), MPI_ERR_ARG, "p = 40");
}

static void a_size_that_overflows(void)
{
    test_return_errors();
    CHECK_ERROR(MPI_Type_contiguous_c(1LL << 61, MPI_INT, &type), MPI_ERR_COUNT, "overflows");
    CHECK_ERROR(MPI_Send_c(data, 1LL << 61, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_ERR_COUNT,
                "overflows");
}

static void nesting_past_the_limit(void)
{
    test_return_errors();
    MPI_Datatype inner = MPI_INT;
    for (int depth = 1; depth <= 1024; depth++) {
        CHECK_EQ(MPI_Type_contiguous(1, inner, &type), MPI_SUCCESS);
        if (depth > 1)
            MPI_Type_free(&inner);
        inner = type;
    }
    CHECK_ERROR(MPI_Type_contiguous(1, inner, &type), MPI_ERR_TYPE, "1024 deep");
    MPI_Type_free(&inner);
}

static void a_packed_buffer_that_is_too_small(void)
{
    test_return_errors();
    int position = 5;
    CHECK_ERROR(MPI_Pack(data, 3, MPI_INT, packed, 16, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE,
                "12 bytes", "position = 5", "16");
    CHECK_ERROR(MPI_Unpack(packed, 16, &position, data, 3, MPI_INT, MPI_COMM_SELF),
                MPI_ERR_TRUNCATE, "12 bytes");
    CHECK_EQ(position, 5);
    CHECK_ERROR(MPI_Pack_external("external32", data, 3, MPI_INT, packed, 11, &(MPI_Aint){0}),
                MPI_ERR_TRUNCATE, "12 bytes");
    CHECK_ERROR(MPI_Pack_external_size("native", 1, MPI_INT, &(MPI_Aint){0}),
                MPI_ERR_UNSUPPORTED_DATAREP, "native");
}

static void an_operation_that_does_not_fit_the_type(void)
{
    test_return_errors();
    CHECK_ERROR(MPI_Reduce_local(data, packed, 1, MPI_DOUBLE, MPI_BAND), MPI_ERR_OP, "MPI_BAND",
                "MPI_DOUBLE");
    CHECK_ERROR(MPI_Reduce_local(data, packed, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP, "one-sided");
    CHECK_ERROR(MPI_Reduce_local(data, data, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER, "inoutbuf");
}

static void freeing_what_is_predefined(void)
{
    test_return_errors();
    CHECK_ERROR(MPI_Type_free(&(MPI_Datatype){MPI_INT}), MPI_ERR_TYPE, "MPI_INT");
    CHECK_ERROR(MPI_Op_free(&(MPI_Op){MPI_SUM}), MPI_ERR_OP, "MPI_SUM");
    MPI_Type_create_f90_integer(9, &type);
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");
}

static void decoding_with_too_little(void)
{
    test_return_errors();
    MPI_Datatype old;
    MPI_Type_vector(1, 1, 1, MPI_INT, &type);
    CHECK_ERROR(MPI_Type_get_contents(type, 2, 0, 1, data, NULL, &old), MPI_ERR_ARG,
                "max_integers = 2");
    MPI_Type_free(&type);
    MPI_Type_vector_c(1, 1, 1, MPI_INT, &type);
    CHECK_ERROR(MPI_Type_get_contents(type, 8, 0, 1, data, NULL, &old), MPI_ERR_TYPE, "_c form");
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(an_uncommitted_type);
    RUN(constructor_arguments);
    RUN(a_size_that_overflows);
    RUN(nesting_past_the_limit);
    RUN(a_packed_buffer_that_is_too_small);
    RUN(an_operation_that_does_not_fit_the_type);
    RUN(freeing_what_is_predefined);
    RUN(decoding_with_too_little);
    return test_finish();
}
