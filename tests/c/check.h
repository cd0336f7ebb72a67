/* Checks for test programs. A program is a list of cases, which every rank runs in order:
 *
 *     int main(int argc, char **argv)
 *     {
 *         test_init(argc, argv);
 *         RUN(some_case);
 *         return test_finish();
 *     }
 *
 * Arguments, if there are any, name the cases to run. Errors are fatal as usual, so a call needs no
 * check of its own unless a case has called test_return_errors().
 */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
/* For integers. Compare handles and pointers with CHECK. */
#define CHECK_EQ(actual, expected) check_equal(actual, expected, #actual, __FILE__, __LINE__)
#define CHECK_BELOW(actual, limit) check_below(actual, limit, #actual, __FILE__, __LINE__)
#define CHECK_TEXT(actual, expected) check_text(actual, expected, #actual, __FILE__, __LINE__)
/* The call fails with this class, and with a message that holds each of the strings that follow. */
#define CHECK_ERROR(call, class, ...) \
    check_error(call, class, (const char *[]){"", ##__VA_ARGS__, NULL}, #call, __FILE__, __LINE__)
/* The bytes are those that fill_pattern() writes for this seed. */
#define CHECK_PATTERN(buffer, bytes, seed) check_pattern(buffer, bytes, seed, __FILE__, __LINE__)

/* An amount of work, and the smaller one for an emulated machine. */
#ifdef TEST_LIGHT
#define AMOUNT(full, light) (light)
#else
#define AMOUNT(full, light) (full)
#endif

#define RUN(function) test_run(#function, function)

static int world_rank, world_size;

static struct {
    char **chosen;
    int chosen_count, cases_run;
    const char *running;
} test_state = {.running = "main"};

__attribute__((format(printf, 3, 4), noreturn)) static inline void
test_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: rank %d, in %s: ", file, line, world_rank, test_state.running);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

static inline void check_equal(long long actual, long long expected, const char *expression,
                               const char *file, int line)
{
    if (actual != expected)
        test_fail(file, line, "%s is %lld, not %lld", expression, actual, expected);
}

static inline void check_below(long long actual, long long limit, const char *expression,
                               const char *file, int line)
{
    if (actual >= limit)
        test_fail(file, line, "%s is %lld, not below %lld", expression, actual, limit);
}

static inline void check_text(const char *actual, const char *expected, const char *expression,
                              const char *file, int line)
{
    if (strcmp(actual, expected) != 0)
        test_fail(file, line, "%s is \"%s\", not \"%s\"", expression, actual, expected);
}

static inline void check_error(int code, int expected_class, const char **phrases, const char *call,
                               const char *file, int line)
{
    char message[MPI_MAX_ERROR_STRING];
    int class, length;
    MPI_Error_class(code, &class);
    MPI_Error_string(code, message, &length);
    if (class != expected_class)
        test_fail(file, line, "%s gave class %d, not %d: %s", call, class, expected_class, message);
    for (; *phrases; phrases++)
        if (!strstr(message, *phrases))
            test_fail(file, line, "%s did not mention \"%s\": %s", call, *phrases, message);
}

/* The next number of a reproducible sequence. Any value of `state` is a good seed. */
static inline uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state ^ *state >> 29) >> 24;
}

/* Fills a buffer with bytes that do not repeat, so that a misplaced piece shows. */
static inline void fill_pattern(void *buffer, size_t bytes, uint64_t seed)
{
    for (size_t done = 0; done < bytes; done += sizeof(uint32_t)) {
        uint32_t word = next_random(&seed);
        if (bytes - done >= sizeof word)
            memcpy((char *)buffer + done, &word, sizeof word);
        else
            memcpy((char *)buffer + done, &word, bytes - done);
    }
}

/* A patterned buffer, to release with free(). */
static inline void *new_pattern(size_t bytes, uint64_t seed)
{
    void *buffer = malloc(bytes + 1);
    CHECK(buffer);
    fill_pattern(buffer, bytes, seed);
    return buffer;
}

static inline void check_pattern(const void *buffer, size_t bytes, uint64_t seed, const char *file,
                                 int line)
{
    char *expected = new_pattern(bytes, seed);
    if (bytes > 0 && memcmp(buffer, expected, bytes) != 0) {
        size_t at = 0;
        while (((const char *)buffer)[at] == expected[at])
            at++;
        test_fail(file, line, "byte %zu of %zu is wrong", at, bytes);
    }
    free(expected);
}

/* For a program that has started MPI in its own way. */
static inline void test_begin(int argc, char **argv)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    test_state.chosen = argv + 1;
    test_state.chosen_count = argc - 1;
}

static inline void test_init(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    test_begin(argc, argv);
}

static inline void test_return_errors(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static inline void test_run(const char *name, void (*function)(void))
{
    bool chosen = test_state.chosen_count == 0;
    for (int i = 0; i < test_state.chosen_count; i++)
        chosen |= strcmp(test_state.chosen[i], name) == 0;
    if (!chosen)
        return;
    test_state.running = name;
    function();
    test_state.cases_run++;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    /* Keeps one case's wildcards away from the next one's messages. */
    MPI_Barrier(MPI_COMM_WORLD);
    test_state.running = "main";
}

/* Finalizes. The line it prints tells the harness which library ran, and that it was one job. */
static inline int test_finish(void)
{
    if (test_state.chosen_count > 0)
        CHECK_EQ(test_state.cases_run, test_state.chosen_count);
    static char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    MPI_Finalize();
    if (world_rank == 0)
        printf("passed on %d ranks of %.*s\n", world_size, (int)strcspn(library, "\n"), library);
    return EXIT_SUCCESS;
}

#endif
