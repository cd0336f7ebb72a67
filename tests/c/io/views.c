/* Random views, memory types, hints and forms of access, against a serial reference. */
#pragma GCC optimize("O2") /* The reference goes byte by byte. */
#include "files.h"

enum { TRIALS = 150, MAX_BYTES = 3 << 20, UNTOUCHED = 0x5a, MAX_CALLS = 20000 };

/* All ranks draw the same numbers. */
static uint64_t seed;

static int below(int limit)
{
    return next_random(&seed) % limit;
}

/* Small numbers are as likely as large ones. */
static int up_to_about(int bits)
{
    return 1 + below(1 << below(bits + 1));
}

/* How the ranks share a period of the file: as a filetype for this rank, and byte by byte. */
struct partition {
    MPI_Datatype filetype;
    int displacement, period;
    /* A rank, or world_size for a hole. random_range repeats the period as far as it reaches. */
    unsigned char *owners;
};

static void own_irregular_blocks(struct partition *p)
{
    int blocks = up_to_about(9), bits = below(14), holes = below(2), mine = 0;
    int *lengths = malloc(blocks * sizeof *lengths);
    MPI_Aint *starts = malloc(blocks * sizeof *starts);
    for (int i = 0; i < blocks && p->period < MAX_BYTES / 2; i++) {
        int length = up_to_about(bits), owner = below(world_size + holes);
        memset(p->owners + p->period, owner, length);
        if (owner == world_rank) {
            lengths[mine] = length;
            starts[mine++] = p->period;
        }
        p->period += length;
    }
    MPI_Type_create_hindexed(mine, lengths, starts, MPI_BYTE, &p->filetype);
    free(lengths);
    free(starts);
}

/* Rows of blocks that are dealt out in turn, with padding after each row. */
static void own_cyclic_blocks(struct partition *p)
{
    int block = up_to_about(15), turn = block * (world_size + below(2));
    int turns = 1 + below(1 + (MAX_BYTES / 8) / turn) % 300, rows = 1 + below(3);
    int row = turns * turn + below(2) * below(100);
    p->period = rows * row;
    memset(p->owners, world_size, p->period);
    for (int r = 0; r < rows; r++)
        for (int t = 0; t < turns; t++)
            for (int rank = 0; rank < world_size; rank++)
                memset(p->owners + r * row + t * turn + rank * block, rank, block);

    MPI_Datatype one_row, all_rows;
    MPI_Type_vector(turns, block, turn, MPI_BYTE, &one_row);
    MPI_Type_create_hvector(rows, 1, row, one_row, &all_rows);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){world_rank * block}, all_rows, &p->filetype);
    MPI_Type_free(&one_row);
    MPI_Type_free(&all_rows);
}

/* An array that is cut into slabs across one of its three dimensions. */
static void own_slabs(struct partition *p)
{
    int subsizes[] = {up_to_about(4), up_to_about(5), up_to_about(8)}, cut = below(3);
    int sizes[] = {subsizes[0], subsizes[1], subsizes[2]}, starts[] = {0, 0, 0};
    sizes[cut] *= world_size;
    starts[cut] = world_rank * subsizes[cut];
    for (int x = 0; x < sizes[0]; x++)
        for (int y = 0; y < sizes[1]; y++)
            for (int z = 0; z < sizes[2]; z++)
                p->owners[p->period++] = (int[]){x, y, z}[cut] / subsizes[cut];
    MPI_Type_create_subarray(3, sizes, subsizes, starts, MPI_ORDER_C, MPI_BYTE, &p->filetype);
}

static struct partition set_random_view(MPI_File file)
{
    static unsigned char owners[MAX_BYTES];
    struct partition p = {.owners = owners, .displacement = below(2) * up_to_about(20)};
    void (*shapes[])(struct partition *) = {own_irregular_blocks, own_cyclic_blocks, own_slabs};
    shapes[below(LENGTH(shapes))](&p);
    MPI_Datatype resized;
    MPI_Type_create_resized(p.filetype, 0, p.period, &resized);
    MPI_Type_commit(&resized);
    MPI_File_set_view(file, p.displacement, MPI_BYTE, resized, "native", MPI_INFO_NULL);
    MPI_Type_free(&resized);
    MPI_Type_free(&p.filetype);
    return p;
}

/* The addresses, of which each rank accesses those that it owns. */
struct range {
    int start, end;
};

static inline int owner_of(const struct partition *p, int address)
{
    return p->owners[address - p->displacement];
}

static int owned_between(const struct partition *p, int start, int end)
{
    int owned = 0;
    for (int address = start; address < end; address++)
        owned += owner_of(p, address) == world_rank;
    return owned;
}

/* The hints allow neither a mapping nor sieving for writes. */
static bool makes_a_call_for_each_block;

static struct range random_range(const struct partition *p)
{
    int start = p->displacement + below(2) * up_to_about(16);
    int end = start + (below(4) ? up_to_about(17) : below(MAX_BYTES / 2));
    for (int known = p->period, needed = end - p->displacement; known < needed; known *= 2)
        memcpy(p->owners + known, p->owners, known < needed - known ? known : needed - known);
    /* A million such calls show no more than these, and take seconds. */
    for (int at = start + 1, blocks = 1; makes_a_call_for_each_block && at < end; at++) {
        blocks += owner_of(p, at) != owner_of(p, at - 1);
        if (blocks > MAX_CALLS)
            end = at;
    }
    return (struct range){start, end};
}

/* `length` bytes in memory: blocks with a byte between them, and a shorter last one. */
struct memory {
    unsigned char *bytes;
    int length, block, gap;
    MPI_Datatype type;
};

static unsigned char *byte_at(const struct memory *m, int position)
{
    return m->bytes + position + position / m->block * m->gap;
}

static struct memory new_memory(int length)
{
    struct memory m = {.length = length, .block = up_to_about(14), .gap = below(2)};
    int blocks = length / m.block, stride = m.block + m.gap;
    m.bytes = memset(malloc(2 * length + 1), UNTOUCHED, 2 * length + 1);
    MPI_Datatype whole_blocks;
    MPI_Type_vector(blocks, m.block, stride, MPI_BYTE, &whole_blocks);
    MPI_Type_create_struct(2, (int[]){1, length % m.block}, (MPI_Aint[]){0, blocks * stride},
                           (MPI_Datatype[]){whole_blocks, MPI_BYTE}, &m.type);
    MPI_Type_commit(&m.type);
    MPI_Type_free(&whole_blocks);
    return m;
}

static void free_memory(struct memory *m)
{
    MPI_Type_free(&m->type);
    free(m->bytes);
}

/* Defines a function that reads or writes in one of the ten forms, and returns the bytes moved. */
#define IN_A_RANDOM_FORM(verb)                                                                     \
    static int verb##_somehow(MPI_File file, MPI_Offset offset, struct memory *m)                  \
    {                                                                                              \
        MPI_Status status;                                                                         \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        MPI_File_seek(file, offset, MPI_SEEK_SET);                                                 \
        switch (below(10)) {                                                                       \
        case 0: MPI_File_##verb(file, m->bytes, 1, m->type, &status); break;                       \
        case 1: MPI_File_##verb##_all(file, m->bytes, 1, m->type, &status); break;                 \
        case 2: MPI_File_i##verb(file, m->bytes, 1, m->type, &request); break;                     \
        case 3: MPI_File_i##verb##_all(file, m->bytes, 1, m->type, &request); break;               \
        case 4: MPI_File_##verb##_at(file, offset, m->bytes, 1, m->type, &status); break;          \
        case 5: MPI_File_##verb##_at_all(file, offset, m->bytes, 1, m->type, &status); break;      \
        case 6: MPI_File_i##verb##_at(file, offset, m->bytes, 1, m->type, &request); break;        \
        case 7: MPI_File_i##verb##_at_all(file, offset, m->bytes, 1, m->type, &request); break;    \
        case 8:                                                                                    \
            MPI_File_##verb##_all_begin(file, m->bytes, 1, m->type);                               \
            MPI_File_##verb##_all_end(file, m->bytes, &status);                                    \
            break;                                                                                 \
        default:                                                                                   \
            MPI_File_##verb##_at_all_begin(file, offset, m->bytes, 1, m->type);                    \
            MPI_File_##verb##_at_all_end(file, m->bytes, &status);                                 \
        }                                                                                          \
        if (request != MPI_REQUEST_NULL)                                                           \
            MPI_Wait(&request, &status);                                                           \
        return count_of(&status, MPI_BYTE);                                                        \
    }

IN_A_RANDOM_FORM(read)
IN_A_RANDOM_FORM(write)

/* What the file should hold. */
static unsigned char reference[MAX_BYTES];
static int reference_size;

static void write_randomly(MPI_File file)
{
    struct partition p = set_random_view(file);
    struct range range = random_range(&p);
    struct memory m = new_memory(owned_between(&p, range.start, range.end));
    unsigned char *fresh = new_pattern(range.end - range.start, next_random(&seed));
    for (int address = range.start, position = 0; address < range.end; address++) {
        int owner = owner_of(&p, address);
        if (owner == world_size)
            continue;
        reference[address] = fresh[address - range.start];
        reference_size = address < reference_size ? reference_size : address + 1;
        if (owner == world_rank)
            *byte_at(&m, position++) = reference[address];
    }
    CHECK_EQ(write_somehow(file, owned_between(&p, p.displacement, range.start), &m), m.length);
    CHECK_FILE(reference, reference_size);
    free(fresh);
    free_memory(&m);
}

/* The range may reach beyond the end of the file. */
static void read_randomly(MPI_File file)
{
    struct partition p = set_random_view(file);
    struct range range = random_range(&p);
    struct memory m = new_memory(owned_between(&p, range.start, range.end));
    int found = read_somehow(file, owned_between(&p, p.displacement, range.start), &m);
    int position = 0;
    for (int address = range.start; address < range.end && address < reference_size; address++) {
        if (owner_of(&p, address) != world_rank)
            continue;
        CHECK_EQ(*byte_at(&m, position), reference[address]);
        *byte_at(&m, position++) = UNTOUCHED;
    }
    CHECK_EQ(found, position);
    for (int i = 0; i <= 2 * m.length; i++)
        CHECK(m.bytes[i] == UNTOUCHED);
    free_memory(&m);
}

static void random_views(void)
{
    static char name[256];
    for (int trial = 0; trial < TRIALS; trial++) {
        seed = trial * 100 + world_size;
        char hints[200];
        int nodes = 1 + below(world_size), buffer = 4000 + up_to_about(20), stripe = up_to_about(12);
        sprintf(hints, "%s cb_nodes=%d cb_buffer_size=%d striping_unit=%d",
                METHODS[trial % LENGTH(METHODS)], nodes, buffer, stripe);
        sprintf(name, "trial %d, with %s", trial, hints);
        test_state.running = name;
        makes_a_call_for_each_block =
            strstr(hints, "weft_mmap=disable") && !strstr(hints, "romio_ds_write=enable");

        reference_size = below(2) * below(MAX_BYTES / 2);
        memset(reference, 0, sizeof reference);
        fill_pattern(reference, reference_size, trial);
        put_file(reference, reference_size);
        MPI_File file = open_named(NAME, MPI_MODE_RDWR, hints);
        MPI_File_set_atomicity(file, below(8) == 0);
        for (int step = 0; step < 2; step++) {
            write_randomly(file);
            read_randomly(file);
        }
        MPI_File_close(&file);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(random_views);
    return test_finish();
}
