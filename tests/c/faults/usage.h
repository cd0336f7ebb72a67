/* What this process has used of the machine. */
#ifndef USAGE_H
#define USAGE_H

#include "check.h"

#include <sys/resource.h>

#define MIB (1024LL * 1024)

/* A field of /proc/self/status: "VmRSS" for the resident memory, "VmHWM" for its peak. */
static inline long long memory_bytes(const char *field)
{
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    char line[256];
    long long kibibytes = 0;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = atoll(line + strlen(field) + 1);
    fclose(status);
    CHECK(kibibytes > 0);
    return kibibytes * 1024;
}

static inline long long processor_microseconds(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000LL + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

static inline long context_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

#endif
