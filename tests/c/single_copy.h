/* Takes away the system calls that copy between processes, as container runtimes do. */
#ifndef SINGLE_COPY_H
#define SINGLE_COPY_H

#include "check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline void deny_system_call(int number)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {LENGTH(steps), steps};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter), 0);
    CHECK(syscall(number, 0, 0, 0, 0, 0, 0) == -1 && errno == EPERM);
}

static inline void deny_single_copy(void)
{
    deny_system_call(SYS_process_vm_readv);
    deny_system_call(SYS_process_vm_writev);
}

/* Like test_init. DENY_SINGLE_COPY may be "before init" or "after init". */
static inline void test_init_denying_single_copy(int argc, char **argv)
{
    const char *when = getenv("DENY_SINGLE_COPY");
    bool before = when && strcmp(when, "before init") == 0;
    if (before)
        deny_single_copy();
    test_init(argc, argv);
    if (when && !before) {
        CHECK_TEXT(when, "after init");
        deny_single_copy();
    }
}

#endif
