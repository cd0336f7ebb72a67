/* Derived types in messages between two ranks, and in the program's own packed buffers. */
#include "check.h"

#include <stddef.h>

/* From a few bytes, through every protocol, to many pieces of the largest. */
static const int sides[] = {1, 3, 17, 70, AMOUNT(333, 99), AMOUNT(1001, 201)};

static MPI_Datatype with_extent(MPI_Datatype old, MPI_Aint extent)
{
    MPI_Datatype type;
    MPI_Type_create_resized(old, 0, extent, &type);
    MPI_Type_free(&old);
    MPI_Type_commit(&type);
    return type;
}

/* Rank 0 sends to rank 1, and both free their type while the message is under way. */
static void transfer_and_free(void *buffer, int count, MPI_Datatype type)
{
    MPI_Request request;
    if (world_rank == 0)
        MPI_Isend(buffer, count, type, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(buffer, count, type, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void columns_arrive_in_every_other_element(void)
{
    for (int s = 0; s < LENGTH(sides); s++) {
        int n = sides[s], *values = malloc(2 * n * n * sizeof(int));
        for (int i = 0; i < 2 * n * n; i++)
            values[i] = world_rank == 0 ? i : -1;
        MPI_Datatype type;
        MPI_Type_vector(n, 1, world_rank == 0 ? n : 2, MPI_INT, &type);
        transfer_and_free(values, n, with_extent(type, (world_rank == 0 ? 1 : 2 * n) * sizeof(int)));
        for (int i = 0; world_rank == 1 && i < n * n; i++) {
            CHECK_EQ(values[2 * i], i % n * n + i / n);
            CHECK_EQ(values[2 * i + 1], -1);
        }
        free(values);
    }
}

struct record {
    char tag, kept;
    double value;
    short also_kept, counts[3];
};

static MPI_Datatype record_type(void)
{
    MPI_Datatype type, fields[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT};
    MPI_Aint offsets[] = {offsetof(struct record, tag), offsetof(struct record, value),
                          offsetof(struct record, counts)};
    MPI_Type_create_struct(3, (int[]){1, 1, 3}, offsets, fields, &type);
    return with_extent(type, sizeof(struct record));
}

static void structs_arrive_and_other_fields_stay(void)
{
    for (int s = 0; s < LENGTH(sides); s++) {
        int count = sides[s] * sides[s] / 4;
        size_t bytes = count * sizeof(struct record);
        struct record *records = new_pattern(bytes, world_rank);
        struct record *sent = new_pattern(bytes, 0), *expected = new_pattern(bytes, world_rank);
        for (int i = 0; i < count; i++) {
            expected[i].tag = sent[i].tag;
            memcpy(&expected[i].value, &sent[i].value, sizeof sent->value);
            memcpy(expected[i].counts, sent[i].counts, sizeof sent->counts);
        }
        transfer_and_free(records, count, record_type());
        CHECK(memcmp(records, expected, bytes) == 0);
        free(records);
        free(sent);
        free(expected);
    }
}

static void absolute_addresses_start_from_the_bottom(void)
{
    static int in_data;
    int on_stack = world_rank == 0 ? 5 : 0;
    in_data = world_rank == 0 ? 7 : 0;
    MPI_Aint places[2];
    MPI_Get_address(&on_stack, &places[0]);
    MPI_Get_address(&in_data, &places[1]);
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    transfer_and_free(MPI_BOTTOM, 1, type);
    CHECK_EQ(on_stack, 5);
    CHECK_EQ(in_data, 7);
    CHECK_EQ(MPI_Aint_add(places[0], MPI_Aint_diff(places[1], places[0])), places[1]);
}

static void a_partial_message_counts_its_elements(void)
{
    MPI_Datatype type = record_type();
    struct record sent = {'a', 0, 2.5, 0, {1, 2, 3}}, received[2] = {0};
    char packed[64];
    int position = 0, count;
    MPI_Pack(&sent, 1, type, packed, sizeof packed, &position, MPI_COMM_WORLD);
    MPI_Count end = position;
    MPI_Pack_c("b", 1, MPI_CHAR, packed, sizeof packed, &end, MPI_COMM_WORLD);
    CHECK_EQ(end, 16);

    struct record unpacked = {0};
    position = 0;
    MPI_Unpack(packed, end, &position, &unpacked, 1, type, MPI_COMM_WORLD);
    CHECK(position == 15 && unpacked.value == 2.5);

    MPI_Status status;
    int peer = 1 - world_rank;
    MPI_Sendrecv(packed, end, MPI_PACKED, peer, 0, received, 2, type, peer, 0, MPI_COMM_WORLD,
                 &status);
    CHECK(received[0].counts[2] == 3 && received[1].tag == 'b' && received[1].value == 0);
    MPI_Get_count(&status, type, &count);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count);
    CHECK_EQ(count, 6);

    MPI_Status_set_elements(&status, type, 15);
    MPI_Get_count(&status, type, &count);
    CHECK_EQ(count, 3);
    MPI_Type_free(&type);
}

/* The value packs to exactly these bytes, and unpacks from them. */
#define CHECK_EXTERNAL(c_type, value, type, bytes)                                                 \
    do {                                                                                           \
        c_type unpacked = 0;                                                                       \
        round_trip(&(c_type){value}, &unpacked, type, bytes, sizeof bytes - 1);                    \
        CHECK(unpacked == value);                                                                  \
    } while (0)

static void round_trip(const void *value, void *unpacked, MPI_Datatype type, const char *expected,
                       MPI_Aint bytes)
{
    char packed[32];
    MPI_Aint size, written = 0, read = 0;
    MPI_Pack_external_size("external32", 1, type, &size);
    MPI_Pack_external("external32", value, 1, type, packed, sizeof packed, &written);
    MPI_Unpack_external("external32", packed, bytes, &read, unpacked, 1, type);
    CHECK(size == bytes && written == bytes && read == bytes);
    CHECK(memcmp(packed, expected, bytes) == 0);
}

static void external32_is_big_endian_with_fixed_sizes(void)
{
    CHECK_EXTERNAL(short, 0x0102, MPI_SHORT, "\1\2");
    CHECK_EXTERNAL(long, -2, MPI_LONG, "\xff\xff\xff\xfe");
    CHECK_EXTERNAL(unsigned long, 0x80000001, MPI_UNSIGNED_LONG, "\x80\0\0\1");
    CHECK_EXTERNAL(wchar_t, 0x20ac, MPI_WCHAR, "\x20\xac");
    CHECK_EXTERNAL(double, -2.0, MPI_DOUBLE, "\xc0\0\0\0\0\0\0\0");
    CHECK_EXTERNAL(float _Complex, 1.0f, MPI_C_FLOAT_COMPLEX, "\x3f\x80\0\0\0\0\0\0");
    CHECK_EXTERNAL(long double, 1.5L, MPI_LONG_DOUBLE, "\x3f\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0");
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(columns_arrive_in_every_other_element);
    RUN(structs_arrive_and_other_fields_stay);
    RUN(absolute_addresses_start_from_the_bottom);
    RUN(a_partial_message_counts_its_elements);
    RUN(external32_is_big_endian_with_fixed_sizes);
    return test_finish();
}
