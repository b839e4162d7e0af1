/* Preloaded into one more run of a trial that crashed. A process that is about to die of a fault first
   writes its stack to $BREAKLINE_EXAMINE. This needs no ptrace, no debugger and no core file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

enum { MOST_FRAMES = 200, HANDLER_STACK = 1 << 20, NEAR = 8192 };
static const int FATAL[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
static const char *RANK_VARIABLES[] = {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"};
static char folder[2048], program[2048], host[256], rank[32];
static int file = -1, frames;
static __thread __attribute__((tls_model("initial-exec"))) uintptr_t stack_low, stack_size;
static uintptr_t pointer_at_fault;

/* A stack has overflowed if the fault struck at or below its end, and a caller lies within it. */
static void note_overflow(uintptr_t pointer, int is_interrupted) {
    char line[80];
    if (is_interrupted) pointer_at_fault = pointer;
    else if (pointer_at_fault && pointer_at_fault < stack_low + NEAR && pointer - stack_low < stack_size) {
        pointer_at_fault = 0;
        snprintf(line, sizeof line, "overflow %lu %s\n", (unsigned long)stack_size, syscall(SYS_gettid) == getpid() ? "main" : "thread");
        if (write(file, line, strlen(line)) < 0) return;
    }
}

/* The heap may be broken by now, so nothing here allocates. */
static _Unwind_Reason_Code write_frame(struct _Unwind_Context *context, void *unused) {
    int is_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted) - !is_interrupted;
    Dl_info symbol;
    struct link_map *module;
    char line[4096];
    note_overflow(_Unwind_GetCFA(context), is_interrupted);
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
    if (!is_fatal(number) || !action) return real_sigaction(number, action, old);
    if (action->sa_handler != SIG_DFL) ours = *action;
    ours.sa_flags |= SA_ONSTACK; /* On a full stack no handler could start. */
    return real_sigaction(number, &ours, old);
}

sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

/* Each thread needs a stack of its own for the handler. It is returned, to be freed. */
static void *prepare_thread(void) {
    pthread_attr_t attributes;
    void *low = NULL, *own = mmap(NULL, HANDLER_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (own != MAP_FAILED) sigaltstack(&(stack_t){.ss_sp = own, .ss_size = HANDLER_STACK}, NULL);
    if (pthread_getattr_np(pthread_self(), &attributes)) return own;
    pthread_attr_getstack(&attributes, &low, &stack_size);
    pthread_attr_destroy(&attributes);
    stack_low = (uintptr_t)low;
    return own;
}

static void end_thread(void *own) {
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    if (own != MAP_FAILED) munmap(own, HANDLER_STACK);
}

struct work { void *(*function)(void *), *argument; };

static void *run_thread(void *given) {
    struct work work = *(struct work *)given;
    void *result;
    free(given);
    pthread_cleanup_push(end_thread, prepare_thread());
    result = work.function(work.argument);
    pthread_cleanup_pop(1);
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
    int (*real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *) = dlsym(RTLD_NEXT, "pthread_create");
    struct work *work = *folder ? malloc(sizeof *work) : NULL;
    if (!work) return real(thread, attributes, function, argument);
    *work = (struct work){function, argument};
    int error = real(thread, attributes, run_thread, work);
    if (error) free(work);
    return error;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction old;
    if (!getenv("BREAKLINE_EXAMINE")) return;
    snprintf(folder, sizeof folder, "%s", getenv("BREAKLINE_EXAMINE"));
    gethostname(host, sizeof host - 1);
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) *program = 0;
    for (unsigned at = 0; at < sizeof RANK_VARIABLES / sizeof *RANK_VARIABLES && !*rank; at++)
        if (getenv(RANK_VARIABLES[at])) snprintf(rank, sizeof rank, "%s", getenv(RANK_VARIABLES[at]));
    prepare_thread();
    for (unsigned at = 0; at < sizeof FATAL / sizeof *FATAL; at++)
        if (!real_sigaction(FATAL[at], NULL, &old) && old.sa_handler == SIG_DFL) signal(FATAL[at], SIG_DFL);
}
