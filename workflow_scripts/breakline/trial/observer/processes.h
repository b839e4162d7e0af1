/* Notes the start and the end of processes, and the libraries that they load. */

/* With this, a program that was built with ASan accepts a library that is loaded before its own. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

static int note_library(struct dl_phdr_info *library, size_t size, void *unused) {
    FULL;
    if (strchr(library->dlpi_name, '/')) reading('r', AT_FDCWD, library->dlpi_name, full);
    return 0;
}

/* A process that crashes never lists its libraries, so each is noted when it is asked for. */
__attribute__((noinline)) static void note_wanted_library(const char *name) {
    char candidate[PATH_MAX], full[PATH_MAX];
    const char *folders = getenv("LD_LIBRARY_PATH");
    if (strchr(name, '/')) reading('r', AT_FDCWD, name, full);
    while (!strchr(name, '/') && folders && *folders) {
        int length = strcspn(folders, ":");
        snprintf(candidate, sizeof candidate, "%.*s/%s", length, folders, name);
        reading('l', AT_FDCWD, candidate, full);
        folders += length + (folders[length] == ':');
    }
}

/* The loader searches by the address of its caller, so this must end in a jump and not in a call. */
#if defined __x86_64__ || defined __aarch64__
WRAP(void *, dlopen, const char *name, int flags) {
    if (name) note_wanted_library(name);
    return REAL(dlopen)(name, flags);
}
#endif

static void note_fork(void) { note_numbers('N', getpid(), getppid(), 0, 0); }

/* An image may lack this library, or the C library that it needs. */
static void stay_out_of_containers(void) {
    static const char *const RUNTIMES[] = {"apptainer", "singularity", "shifter", "enroot", "ch-run", "podman", "podman-hpc", "docker", "sarus", NULL};
    char *preloaded = getenv("LD_PRELOAD"), *own = preloaded ? strstr(preloaded, setting[LIBRARY]) : NULL;
    if (!own || !is_among(program_invocation_short_name, RUNTIMES)) return;
    memset(own, ':', strlen(setting[LIBRARY]));
    note('U', program_invocation_short_name);
    *variable = 0;
}

__attribute__((constructor)) static void note_start(int count, char **words) {
    static const char *const GO_BY_TIMES[] = {"make", "gmake", "ninja", NULL};
    char text[4 * PATH_MAX], full[PATH_MAX] = "";
    const char *program = (const char *)getauxval(AT_EXECFN);
    int error = errno;
    if (!is_watching()) return;
    goes_by_times = is_among(program_invocation_short_name, GO_BY_TIMES);
    syscall(SYS_getcwd, full, sizeof full);
    size_t length = snprintf(text, sizeof text, "%d %d\x1f%s\x1f%s", getpid(), getppid(), full, program ? program : "");
    for (int at = 0; at < count && length < sizeof text; at++) length += snprintf(text + length, sizeof text - length, "\x1f%s", words[at]);
    note('S', text);
    reading('r', AT_FDCWD, program, full);
    if (read_link("/proc/self/exe", full)) note_once('r', full);
    dl_iterate_phdr(note_library, NULL);
    pthread_atfork(NULL, NULL, note_fork);
    stay_out_of_containers();
    errno = error;
}

/* Under `| head`, a program that ignores SIGPIPE fails with a status of its own. */
__attribute__((destructor)) static void note_exit(void) {
    struct pollfd output = {.fd = 1};
    struct sigaction on_broken_pipe;
    if (!is_set_up) return;
    dl_iterate_phdr(note_library, NULL);
    sigaction(SIGPIPE, NULL, &on_broken_pipe);
    if (on_broken_pipe.sa_handler == SIG_IGN && poll(&output, 1, 0) > 0 && output.revents & POLLERR) note_numbers('P', getpid(), 0, 0, 0);
}

/* ---- Starting a program. It is watched also if its variables were cleared, or its LD_PRELOAD replaced. ---- */

static size_t count_of(char *const *variables) {
    size_t count = 0;
    while (variables && variables[count]) count++;
    return count;
}

static char *const *watched(const char *program, char *const *variables, char **room, char *preload) {
    const char *theirs = "";
    size_t count = 0;
    int has_settings = 0;
    if (!is_watching() || !*variable) return variables;
    if (strchr(program, '/')) reading('x', AT_FDCWD, program, preload);
    for (char *const *each = variables; each && *each; each++) {
        has_settings |= !strncmp(*each, VARIABLE "=", sizeof VARIABLE);
        if (!strncmp(*each, "LD_PRELOAD=", 11)) theirs = *each + 11;
        else room[count++] = *each;
    }
    int is_preloaded = strstr(theirs, "/libbreakline-observer") != NULL;
    if ((has_settings && is_preloaded) || strlen(theirs) + strlen(setting[LIBRARY]) + 13 > PATH_MAX) return variables;
    sprintf(preload, "LD_PRELOAD=%s%s%s", theirs, *theirs && !is_preloaded ? ":" : "", is_preloaded ? "" : setting[LIBRARY]);
    room[count++] = preload;
    if (!has_settings) room[count++] = variable;
    room[count] = NULL;
    return room;
}

#define WATCHED char *room[count_of(variables) + 3], preload[PATH_MAX]; variables = watched(path, variables, room, preload)
#define EXEC(name) WRAP(int, name, const char *path, char *const *words, char *const *variables) { WATCHED; return REAL(name)(path, words, variables); }
#define SPAWN(name) WRAP(int, name, pid_t *child, const char *path, void *actions, void *options, char *const *words, char *const *variables) { \
    WATCHED; return REAL(name)(child, path, actions, options, words, variables); }
EXEC(execve) EXEC(execvpe) SPAWN(posix_spawn) SPAWN(posix_spawnp)
int execv(const char *path, char *const *words) { return wrapped_execve(path, words, environ); }
int execvp(const char *path, char *const *words) { return wrapped_execvpe(path, words, environ); }

/* ---- Ends ---- */

static int noted_end(pid_t child, int status, const struct rusage *usage) {
    long used = usage ? (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000L + usage->ru_utime.tv_usec + usage->ru_stime.tv_usec : 0;
    if (status != -1 && (WIFEXITED(status) || WIFSIGNALED(status))) note_numbers('E', child, getpid(), status, used);
    return status;
}

WRAP(pid_t, wait4, pid_t which, int *status, int options, struct rusage *usage) {
    int own_status;
    struct rusage own_usage;
    pid_t child = REAL(wait4)(which, status ? status : &own_status, options, usage ? usage : &own_usage);
    if (child > 0) noted_end(child, status ? *status : own_status, usage ? usage : &own_usage);
    return child;
}
pid_t wait3(int *status, int options, struct rusage *usage) { return wrapped_wait4(-1, status, options, usage); }
pid_t waitpid(pid_t which, int *status, int options) { return wrapped_wait4(which, status, options, NULL); }
pid_t wait(int *status) { return wrapped_wait4(-1, status, 0, NULL); }

WRAP(int, waitid, idtype_t kind, id_t which, siginfo_t *child, int options) {
    int result = REAL(waitid)(kind, which, child, options);
    if (!result && child && child->si_pid && !(options & WNOWAIT) && child->si_code <= CLD_DUMPED)
        noted_end(child->si_pid, child->si_code == CLD_EXITED ? child->si_status << 8 : child->si_status, NULL);
    return result;
}

/* These wait within the C library, for a child whose id they do not tell. */
WRAP(int, system, const char *line) { return line ? noted_end(0, REAL(system)(line), NULL) : REAL(system)(line); }
WRAP(int, pclose, FILE *stream) { return noted_end(0, REAL(pclose)(stream), NULL); }

WRAP(int, kill, pid_t target, int number) {
    if (number == SIGTERM || number == SIGKILL || number == SIGINT || number == SIGHUP) note_numbers('K', labs(target), getpid(), 0, 0);
    return REAL(kill)(target, number);
}
