/* Prints the library's settings, counters and events as the rows of docs/settings.md. */
#include <mpi.h>
#include <stdio.h>

enum { ROOM = 4096 };

int main(void)
{
    static char name[ROOM], help[ROOM], value[ROOM];
    int count, class;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
    MPI_T_cvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        MPI_T_cvar_handle handle;
        MPI_T_cvar_get_info(i, name, &(int){ROOM}, NULL, NULL, NULL, help, &(int){ROOM}, NULL, NULL);
        MPI_T_cvar_handle_alloc(i, NULL, &handle, &(int){0});
        MPI_T_cvar_read(handle, value);
        printf("| `%s` | %s | %s |\n", name, *value ? value : "none", help);
    }
    MPI_T_pvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        MPI_T_pvar_get_info(i, name, &(int){ROOM}, NULL, &class, NULL, NULL, help, &(int){ROOM},
                            NULL, NULL, NULL, NULL);
        const char *class_name = class == MPI_T_PVAR_CLASS_LEVEL     ? "level"
                                 : class == MPI_T_PVAR_CLASS_COUNTER ? "counter"
                                 : class == MPI_T_PVAR_CLASS_TIMER   ? "timer"
                                                                     : "aggregate";
        printf("| `%s` | %s | %s |\n", name, class_name, help);
    }
    MPI_T_event_get_num(&count);
    for (int i = 0; i < count; i++) {
        MPI_T_event_get_info(i, name, &(int){ROOM}, NULL, NULL, NULL, NULL, NULL, NULL, help,
                             &(int){ROOM}, NULL);
        printf("| `%s` | %s |\n", name, help);
    }
    return MPI_T_finalize();
}
