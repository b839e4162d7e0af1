/* Preloaded into one more run of a trial that crashed. A process that is about to die of a fault first
   writes its stack to $BREAKLINE_EXAMINE. This needs no ptrace, no debugger and no core file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

enum { MOST_FRAMES = 200 };
static const int FATAL[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
static const char *RANK_VARIABLES[] = {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"};
static char folder[2048], program[2048], host[256], rank[32], own_stack[1 << 17];
static int file = -1, frames;

/* The heap may be broken by now, so nothing here allocates. */
static _Unwind_Reason_Code write_frame(struct _Unwind_Context *context, void *unused) {
    int is_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted) - !is_interrupted;
    Dl_info symbol;
    struct link_map *module;
    char line[4096];
    if (dladdr1((void *)address, &symbol, (void **)&module, RTLD_DL_LINKMAP)) {
        snprintf(line, sizeof line, "%d\t%lx\t%.900s\t%s\n", is_interrupted, (unsigned long)(address - module->l_addr),
                 symbol.dli_sname ? symbol.dli_sname : "", *module->l_name ? module->l_name : program);
    } else {
        snprintf(line, sizeof line, "%d\t0\t\t\n", is_interrupted);
    }
    if (write(file, line, strlen(line)) < 0) return _URC_END_OF_STACK;
    return ++frames < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    static int (*real)(int, const struct sigaction *, struct sigaction *);
    if (!real) real = dlsym(RTLD_NEXT, "sigaction");
    return real(number, action, old);
}

static void on_fault(int number) {
    static int is_taken;
    char path[4096];
    while (__sync_lock_test_and_set(&is_taken, 1)) pause(); /* several threads may fault at once */
    snprintf(path, sizeof path, "%s/native-%s-%d.%s", folder, host, getpid(), rank);
    if ((file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600)) >= 0) _Unwind_Backtrace(write_frame, NULL);
    real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number);
}

static int is_fatal(int number) {
    for (unsigned at = 0; at < sizeof FATAL / sizeof *FATAL; at++)
        if (FATAL[at] == number) return *folder != 0;
    return 0;
}

/* A runtime's own handler stays. When it gives up and restores the default, ours takes that place. */
int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    struct sigaction ours = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
    sigfillset(&ours.sa_mask); /* so a fault in the handler itself ends the process */
    return real_sigaction(number, is_fatal(number) && action && action->sa_handler == SIG_DFL ? &ours : action, old);
}

sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction old;
    if (!getenv("BREAKLINE_EXAMINE")) return;
    snprintf(folder, sizeof folder, "%s", getenv("BREAKLINE_EXAMINE"));
    gethostname(host, sizeof host - 1);
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) *program = 0;
    for (unsigned at = 0; at < sizeof RANK_VARIABLES / sizeof *RANK_VARIABLES && !*rank; at++)
        if (getenv(RANK_VARIABLES[at])) snprintf(rank, sizeof rank, "%s", getenv(RANK_VARIABLES[at]));
    sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL); /* for a stack that overflows */
    for (unsigned at = 0; at < sizeof FATAL / sizeof *FATAL; at++)
        if (!real_sigaction(FATAL[at], NULL, &old) && old.sa_handler == SIG_DFL) signal(FATAL[at], SIG_DFL);
}
