/* Every way to complete a list of requests. */
#ifndef COMPLETION_H
#define COMPLETION_H

#include "plan.h"

enum { MOST_REQUESTS = 1024 };

typedef void on_completion(int index, const MPI_Status *status);

static inline void complete_one_by_one(uint64_t *own, int count, MPI_Request *requests,
                                       on_completion *done)
{
    int first = below(own, count), step = below(own, 2) ? 1 : count - 1, way = below(own, 3);
    for (int i = 0; i < count; i++) {
        int index = (first + i * step) % count, flag = 0;
        MPI_Status status;
        while (way == 0 && !flag)
            MPI_Test(&requests[index], &flag, &status);
        while (way == 1 && !flag)
            MPI_Request_get_status(requests[index], &flag, &status);
        if (way != 0)
            MPI_Wait(&requests[index], &status);
        done(index, &status);
    }
}

/* Calls `done` for each of the active requests, as soon as it is known to be complete. */
static inline void complete(uint64_t *own, int count, MPI_Request *requests, on_completion *done)
{
    static MPI_Status statuses[MOST_REQUESTS];
    static int indices[MOST_REQUESTS];
    enum { WAITANY, TESTANY, WAITSOME, TESTSOME, TESTALL, WAITALL, ONE_BY_ONE, WAYS };
    int way = below(own, WAYS), flag = 0;
    if (way == ONE_BY_ONE && count > 0) {
        complete_one_by_one(own, count, requests, done);
        return;
    }
    for (int left = count, found; left > 0; left -= found) {
        found = 1;
        if (way == WAITANY) {
            MPI_Waitany(count, requests, indices, statuses);
        } else if (way == TESTANY) {
            MPI_Testany(count, requests, indices, &found, statuses);
        } else if (way == WAITSOME) {
            MPI_Waitsome(count, requests, &found, indices, statuses);
        } else if (way == TESTSOME) {
            MPI_Testsome(count, requests, &found, indices, statuses);
        } else {
            while (way == TESTALL && !flag)
                MPI_Testall(count, requests, &flag, statuses);
            if (way == WAITALL)
                MPI_Waitall(count, requests, statuses);
            for (found = 0; found < count; found++)
                indices[found] = found;
        }
        CHECK(found >= 0 && found <= left);
        for (int i = 0; i < found; i++)
            done(indices[i], &statuses[i]);
        /* Each call reads the whole list, so taking all this way would be most of the run. */
        if (way <= TESTANY && below(own, 32) == 0)
            way = WAITSOME;
    }
}

#endif
