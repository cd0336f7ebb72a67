/* The internal, external32 and user-defined representations (MPI 5.0, 14.5). */
#include <arpa/inet.h>
#include <stddef.h>

#include "files.h"

static MPI_Aint extent_in(MPI_File file, MPI_Datatype type)
{
    MPI_Aint extent;
    MPI_File_get_type_extent(file, type, &extent);
    return extent;
}

/* Deals out single elements with a portable type, whose displacements scale with the file's. */
static void set_cyclic_view(MPI_File file, MPI_Datatype element, const char *representation)
{
    MPI_Datatype turn;
    MPI_Type_create_subarray(1, &world_size, (int[]){1}, &world_rank, MPI_ORDER_C, element, &turn);
    MPI_Type_commit(&turn);
    MPI_File_set_view(file, 0, element, turn, representation, MPI_INFO_NULL);
    MPI_Type_free(&turn);
}

static void internal_reads_back(void)
{
    MPI_File file = open_empty("");
    set_cyclic_view(file, MPI_DOUBLE, "internal");
    double mine[] = {world_rank, -0.5}, found[2];
    MPI_File_write_all(file, mine, 2, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, found, 2, MPI_DOUBLE, MPI_STATUS_IGNORE);
    CHECK(found[0] == world_rank && found[1] == -0.5);
    MPI_File_close(&file);
}

/* A long has four bytes there. Only rank 0 has more than is converted at a time. */
static void external32_scales_the_view(void)
{
    int most = 1100000, count = world_rank == 0 ? most : 1000, length = (most - 1) * world_size + 1;
    uint32_t *expected = calloc(length, sizeof *expected);
    for (int i = 0; i < length; i++)
        if (i % world_size == 0 || i / world_size < 1000)
            expected[i] = htonl(7 - i);
    long *mine = malloc(2 * (most + 5) * sizeof *mine);
    for (int i = 0; i < count; i++)
        mine[2 * i] = 7 - (i * world_size + world_rank);
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_LONG, 0, 2 * sizeof(long), &every_other);
    MPI_Type_commit(&every_other);

    MPI_File file = open_empty("");
    set_cyclic_view(file, MPI_LONG, "external32");
    CHECK_EQ(extent_in(file, MPI_LONG), 4);
    MPI_Status status;
    MPI_Request request;
    MPI_File_iwrite_all(file, mine, count, every_other, &request);
    MPI_Wait(&request, &status);
    CHECK_EQ(count_of(&status, MPI_LONG), count);
    CHECK_FILE(expected, length * sizeof *expected);

    MPI_File_read_at_all(file, 0, mine, most + 5, MPI_LONG, &status);
    CHECK_EQ(count_of(&status, MPI_LONG), world_rank == 0 ? most : most - 1);
    for (int i = 0; i < count; i++)
        CHECK_EQ(mine[i], 7 - (i * world_size + world_rank));
    MPI_File_close(&file);
    MPI_Type_free(&every_other);
    free(expected);
    free(mine);
}

static void external32_packs_structs(void)
{
    struct record {
        char letter;
        double weight;
        short number;
    } records[] = {{'a', 1.0, 0x102}, {'b', -2.0, -1}}, found[2];
    MPI_Aint offsets[] = {0, offsetof(struct record, weight), offsetof(struct record, number)};
    MPI_Datatype type, fields[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT};
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, offsets, fields, &type);
    MPI_Type_commit(&type);
    MPI_File file = open_empty("");
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_File_write_ordered(file, records, world_rank == 0 ? 2 : 0, type, MPI_STATUS_IGNORE);
    CHECK_FILE("a\x3f\xf0\0\0\0\0\0\0\x01\x02" "b\xc0\0\0\0\0\0\0\0\xff\xff", 22);
    MPI_File_read(file, found, 2, type, MPI_STATUS_IGNORE);
    CHECK(found[1].letter == 'b' && found[1].weight == -2.0 && found[0].number == 0x102);
    MPI_File_close(&file);
    MPI_Type_free(&type);
}

/* The representation "digits" has an int as seven decimal digits. */
enum { DIGITS = 7 };
static int verdict = MPI_SUCCESS;

static int digits_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = type == MPI_INT ? DIGITS : MPI_UNDEFINED;
    return *(int *)state;
}

static int write_digits_c(void *memory, MPI_Datatype type, MPI_Count count, void *file,
                          MPI_Offset position, void *state)
{
    CHECK(type == MPI_INT);
    for (MPI_Count i = 0; i < count; i++)
        for (int digit = DIGITS, rest = ((int *)memory)[position + i]; digit--; rest /= 10)
            ((char *)file)[i * DIGITS + digit] = '0' + rest % 10;
    return *(int *)state;
}

static int write_digits(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position,
                        void *state)
{
    return write_digits_c(memory, type, count, file, position, state);
}

static int read_digits(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position,
                       void *state)
{
    for (int i = 0; i < count; i++) {
        int *value = (int *)memory + position + i;
        *value = 0;
        for (int digit = 0; digit < DIGITS; digit++)
            *value = *value * 10 + ((char *)file)[i * DIGITS + digit] - '0';
    }
    return *(int *)state;
}

static void a_registered_representation(void)
{
    CHECK(!MPI_Register_datarep("digits", read_digits, write_digits, digits_extent, &verdict));
    CHECK_ERROR(MPI_Register_datarep("digits", read_digits, write_digits, digits_extent, NULL),
                MPI_ERR_DUP_DATAREP, "digits");
    enum { INTS = 700000 };
    int *mine = malloc(INTS * sizeof *mine), *found = malloc(INTS * sizeof *found);
    for (int i = 0; i < INTS; i++)
        mine[i] = i * world_size + world_rank;
    MPI_File file = open_empty("");
    set_cyclic_view(file, MPI_INT, "digits");
    CHECK_EQ(extent_in(file, MPI_INT), DIGITS);
    MPI_File_write_all(file, mine, INTS, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(size_of(file), INTS * DIGITS * world_size);
    MPI_Request request;
    MPI_File_iread_at_all(file, 0, found, INTS, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(memcmp(found, mine, INTS * sizeof *mine) == 0);
    MPI_File_set_size(file, 3 * DIGITS);
    CHECK_FILE("000000000000010000002", 3 * DIGITS);

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_write(file, mine, 1, MPI_FLOAT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION);
    verdict = world_rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
    CHECK_ERROR(MPI_File_write_all(file, mine, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION);
    verdict = MPI_SUCCESS;
    MPI_File_close(&file);
    free(mine);
    free(found);
}

static void large_count_and_null_conversions(void)
{
    CHECK(!MPI_Register_datarep_c("one way", MPI_CONVERSION_FN_NULL_C, write_digits_c,
                                  digits_extent, &verdict));
    MPI_File file = open_empty("");
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "one way", MPI_INFO_NULL);
    MPI_File_write_at_all_c(file, 0, (int[]){42}, world_rank == 0, MPI_INT, MPI_STATUS_IGNORE);
    char unconverted[DIGITS + 1] = "";
    MPI_File_read_c(file, unconverted, DIGITS, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_TEXT(unconverted, "0000042");
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(internal_reads_back);
    RUN(external32_scales_the_view);
    RUN(external32_packs_structs);
    RUN(a_registered_representation);
    RUN(large_count_and_null_conversions);
    return test_finish();
}
