/* Preloaded into every process of a trial. It notes the files that the process uses, the programs that it
   starts and how those end. notes.py reads the notes, and names their kinds.

   Any of this may run in a signal handler or after vfork, so it neither allocates nor takes a lock. It holds no
   descriptor between calls, and leaves errno as the real call set it. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define VARIABLE "BREAKLINE_OBSERVER"
#define SEPARATOR "\x1f"

/* The fields of $BREAKLINE_OBSERVER, as library.py writes them. */
enum { LIBRARY, NOTES, OWNER, ORIGINALS, HOME, MIRROR, COPY, OWN_FOLDERS, GUARDED_FOLDERS = OWN_FOLDERS + 3, FIELDS = GUARDED_FOLDERS + 4 };
static char variable[8 * PATH_MAX], fields[sizeof variable], *setting[FIELDS];
static int is_set_up, goes_by_times;

/* The constructors of other libraries may call us before ours has run. */
static int is_watching(void) {
    if (is_set_up) return 1;
    const char *value = getenv(VARIABLE);
    if (!value || strlen(value) + sizeof VARIABLE >= sizeof variable) return 0;
    stpcpy(stpcpy(variable, VARIABLE "="), value);
    char *rest = strcpy(fields, value);
    for (int at = 0; at < FIELDS; at++) setting[at] = rest ? strsep(&rest, SEPARATOR) : "";
    return is_set_up = 1;
}

static int is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return length && !strncmp(path, folder, length) && (path[length] == '/' || !path[length]);
}

static int is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names)) names++;
    return *names != NULL;
}

static uint64_t hash_of(uint64_t hash, const char *text) {
    while (*text) hash = (hash ^ (unsigned char)*text++) * 0x100000001b3;
    return hash;
}

/* ---- Notes ---- */

static void note(char kind, const char *text) {
    struct iovec parts[] = {{&kind, 1}, {(char *)text, strlen(text) + 1}};
    struct rlimit largest;
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW;
    int file = syscall(SYS_openat, AT_FDCWD, setting[NOTES], flags, 0600);
    if (file < 0) return;
    /* A write beyond `ulimit -f` would end the process. */
    getrlimit(RLIMIT_FSIZE, &largest);
    if (largest.rlim_cur == RLIM_INFINITY || lseek(file, 0, SEEK_END) + 16UL * PATH_MAX < largest.rlim_cur)
        syscall(SYS_writev, file, parts, 2);
    syscall(SYS_close, file);
}

/* A program that polls for a file must not seem to make progress by our own writes. */
static void note_once(char kind, const char *path) {
    static uint64_t noted[2048];
    uint64_t hash = hash_of(kind, path), *place = &noted[(hash >> 20) % 2048];
    if (*place != hash) note(kind, path);
    *place = hash;
}

static void note_numbers(char kind, long first, long second, long third, long fourth) {
    char text[96];
    int error = errno;
    snprintf(text, sizeof text, "%ld %ld %ld %ld", first, second, third, fourth);
    if (is_watching()) note(kind, text);
    errno = error;
}

/* ---- Paths ---- */

static int read_link(const char *path, char *target) {
    long length = syscall(SYS_readlinkat, AT_FDCWD, path, target, PATH_MAX - 1);
    if (length >= 0) target[length] = 0;
    return length >= 0;
}

static int make_absolute(int at, const char *path, char *full) {
    char descriptor[32];
    *full = 0;
    if (*path != '/' && at == AT_FDCWD && syscall(SYS_getcwd, full, PATH_MAX) < 0) return 0;
    if (*path != '/' && at != AT_FDCWD) {
        snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", at);
        if (!read_link(descriptor, full)) return 0;
    }
    if (strlen(full) + strlen(path) + 2 > PATH_MAX) return 0;
    strcat(*path != '/' && strcmp(full, "/") ? strcat(full, "/") : full, path);
    return *full == '/';
}

static int is_of_the_kernel(const char *path) {
    return is_within(path, "/proc") || is_within(path, "/sys") || (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
}

/* Takes the links out of the folder of an absolute path. Fails if there is no such folder. */
static int resolve_folder(char *path) {
    char descriptor[32], name[NAME_MAX + 2];
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';) path[--length] = 0;
    char *slash = strrchr(path, '/');
    if (strlen(slash) > NAME_MAX + 1 || !strcmp(slash, "/.") || !strcmp(slash, "/..")) return 0;
    if (slash == path) return 1;
    strcpy(name, slash);
    *slash = 0;
    int folder = syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", folder);
    int is_found = folder >= 0 && read_link(descriptor, path) && strlen(path) + strlen(name) < PATH_MAX;
    if (folder >= 0) syscall(SYS_close, folder);
    if (is_found) strcpy(strcmp(path, "/") ? path + strlen(path) : path, name);
    return is_found;
}

/* The folders above the copy mirror the real ones by links, so that ../x resolves. A call on an entry of one is
   meant for the real entry, which gets its link now if it is new. */
static int leave_mirror(char *path, int may_create) {
    if (!is_within(path, setting[MIRROR]) || is_within(path, setting[COPY]) || is_within(setting[COPY], path)) return 0;
    char *real = path + strlen(setting[MIRROR]);
    if (may_create || !syscall(SYS_faccessat, AT_FDCWD, real, F_OK)) syscall(SYS_symlinkat, real, AT_FDCWD, path);
    memmove(path, real, strlen(real) + 1);
    return 1;
}

/* The mirror may hold links to entries that are gone, so the real folder is listed. The path becomes that one. */
__attribute__((noinline)) static int is_above_the_copy(char *path) {
    char real[PATH_MAX];
    if (!realpath(path, real) || !is_within(real, setting[MIRROR]) || is_within(real, setting[COPY])) return 0;
    const char *rest = real + strlen(setting[MIRROR]);
    return strcpy(path, *rest ? rest : "/"), 1;
}

#include "originals.h"

/* A process that uses a file of the trial's own is no mere probe of the machine. */
__attribute__((noinline)) static void note_work(const char *full) {
    static int is_noted;
    char path[PATH_MAX];
    struct stat status;
    if (is_noted || !is_within(full, setting[COPY]) || !resolve_folder(strcpy(path, full))) return;
    if (!is_within(path, setting[COPY]) || !look_at(path, &status) || S_ISDIR(status.st_mode)) return;
    is_noted = 1;
    note_numbers('W', getpid(), 0, 0, 0);
}

/* Notes a call that changes nothing. Returns the path to pass on, which may be `full`. */
static const char *reading(char kind, int at, const char *path, char *full) {
    int error = errno;
    if (path && *path && is_watching() && make_absolute(at, path, full) && !is_of_the_kernel(full)) {
        note_once(kind == 'l' && goes_by_times ? 'r' : kind, full);
        if (kind == 'r') note_fallback(full), note_work(full);
        int may_leave = is_within(full, setting[MIRROR]) && (strstr(full, "..") || !is_within(full, setting[COPY]));
        if (may_leave && resolve_folder(full) && leave_mirror(full, 0)) path = full;
        else if (may_leave && kind == 'd' && is_above_the_copy(full)) path = full;
    }
    errno = error;
    return path;
}

/* Likewise for a call that changes a file. Returns 0, with errno set, if the call must not go ahead. */
static int changing(enum change change, int at, const char **path, char *full) {
    int error = errno;
    if (*path && **path && is_watching() && make_absolute(at, *path, full) && !is_of_the_kernel(full)) {
        struct stat status;
        if (change == CREATE && look_at(full, &status)) note_once('l', full); /* The call will fail, as in `mkdir -p`. */
        else note_once(change == UPDATE ? 'r' : change == TRUNCATE || change == CREATE || change == MADE || change == REMOVE ? 'w' : 'u', full);
        if (change == UPDATE) note_work(full);
        if (resolve_folder(full)) {
            if (leave_mirror(full, 1)) *path = full;
            if (!keep_original(change, full)) return errno = EACCES, 0;
        }
    }
    return errno = error, 1;
}

static int opening(int flags, int at, const char **path, char *full) {
    if (flags & (O_DIRECTORY | O_PATH)) return *path = reading('l', at, *path, full), 1;
    if ((flags & O_ACCMODE) == O_RDONLY && !(flags & (O_CREAT | O_TRUNC))) return *path = reading('r', at, *path, full), 1;
    int reads_too = (flags & O_ACCMODE) != O_WRONLY;
    enum change change = reads_too ? UPDATE : flags & O_APPEND ? APPEND : OVERWRITE;
    return changing(flags & O_EXCL ? CREATE : flags & O_TRUNC ? TRUNCATE : change, at, path, full);
}

static int flags_of(const char *how) {
    int access = strchr(how, '+') ? O_RDWR : *how == 'r' ? O_RDONLY : O_WRONLY;
    return access | (*how == 'w' ? O_TRUNC : *how == 'a' ? O_APPEND : 0) | (*how != 'r' && how[1] == 'x' ? O_EXCL : 0);
}

static int renaming(int from_at, const char **from, char *full_from, int to_at, const char **to, char *full_to) {
    reading('r', from_at, *from, full_from);
    if (!changing(MOVE, from_at, from, full_from) || !changing(REMOVE, to_at, to, full_to)) return 0;
    int error = errno, is_kept = !is_set_up || keep_originals_below(full_from, full_to);
    return errno = is_kept ? error : EACCES, is_kept;
}

static void linking(int at, const char *target) {
    char full[PATH_MAX] = "", real[PATH_MAX];
    int error = errno;
    reading('r', at, target, full);
    if (*full && realpath(full, real)) record_hard_link(real);
    errno = error;
}

/* ---- The calls on files. The names differ from those in the headers, which vary with the C library. ---- */

#define WRAP(type, name, ...) \
    static type (*real_##name)(__VA_ARGS__); \
    type wrapped_##name(__VA_ARGS__) __asm__(#name); \
    type wrapped_##name(__VA_ARGS__)
#define REAL(name) ((__typeof__(real_##name))next_definition((void **)&real_##name, #name))

static void *next_definition(void **known, const char *name) {
    int error = errno;
    if (!*known) *known = dlsym(RTLD_NEXT, name);
    return errno = error, *known;
}

#define MODE va_list rest; va_start(rest, flags); mode_t mode = va_arg(rest, mode_t); va_end(rest)
#define FULL char full[PATH_MAX] __attribute__((cleanup(end_call)))
#define OPENING(flags, at, failure) FULL; if (!opening(flags, at, &path, full)) return failure
#define CHANGING(change, at) FULL; if (!changing(change, at, &path, full)) return -1
#define READING(kind, at) FULL; path = reading(kind, at, path, full)
#define RENAMING(from_at, to_at) \
    char full_from[PATH_MAX] __attribute__((cleanup(end_call))) = "", full_to[PATH_MAX] = ""; \
    if (!renaming(from_at, &from, full_from, to_at, &to, full_to)) return -1
#define WITH_64(family, name) family(name) family(name##64)

#define OPEN(name) WRAP(int, name, const char *path, int flags, ...) { MODE; OPENING(flags, AT_FDCWD, -1); return REAL(name)(path, flags, mode); }
#define OPENAT(name) WRAP(int, name, int at, const char *path, int flags, ...) { MODE; OPENING(flags, at, -1); return REAL(name)(at, path, flags, mode); }
#define CHECKED_OPEN(name) WRAP(int, name, const char *path, int flags) { OPENING(flags, AT_FDCWD, -1); return REAL(name)(path, flags); }
#define CHECKED_OPENAT(name) WRAP(int, name, int at, const char *path, int flags) { OPENING(flags, at, -1); return REAL(name)(at, path, flags); }
#define CREAT(name) WRAP(int, name, const char *path, mode_t mode) { CHANGING(TRUNCATE, AT_FDCWD); return REAL(name)(path, mode); }
#define FOPEN(name) WRAP(FILE *, name, const char *path, const char *how) { OPENING(flags_of(how), AT_FDCWD, NULL); return REAL(name)(path, how); }
#define FREOPEN(name) WRAP(FILE *, name, const char *path, const char *how, FILE *stream) { OPENING(flags_of(how), AT_FDCWD, NULL); return REAL(name)(path, how, stream); }
#define TRUNCATE_TO(name) WRAP(int, name, const char *path, off_t size) { CHANGING(OVERWRITE, AT_FDCWD); return REAL(name)(path, size); }
WITH_64(OPEN, open) WITH_64(OPENAT, openat) WITH_64(CREAT, creat) WITH_64(FOPEN, fopen) WITH_64(FREOPEN, freopen) WITH_64(TRUNCATE_TO, truncate)
CHECKED_OPEN(__open_2) CHECKED_OPEN(__open64_2) CHECKED_OPENAT(__openat_2) CHECKED_OPENAT(__openat64_2)

WRAP(int, unlink, const char *path) { CHANGING(REMOVE, AT_FDCWD); return REAL(unlink)(path); }
WRAP(int, remove, const char *path) { CHANGING(REMOVE, AT_FDCWD); return REAL(remove)(path); }
WRAP(int, rmdir, const char *path) { CHANGING(REMOVE, AT_FDCWD); return REAL(rmdir)(path); }
WRAP(int, unlinkat, int at, const char *path, int flags) { CHANGING(REMOVE, at); return REAL(unlinkat)(at, path, flags); }
WRAP(int, mkdir, const char *path, mode_t mode) { CHANGING(CREATE, AT_FDCWD); return REAL(mkdir)(path, mode); }
WRAP(int, mkdirat, int at, const char *path, mode_t mode) { CHANGING(CREATE, at); return REAL(mkdirat)(at, path, mode); }
WRAP(int, mkfifo, const char *path, mode_t mode) { CHANGING(CREATE, AT_FDCWD); return REAL(mkfifo)(path, mode); }
WRAP(int, symlink, const char *target, const char *path) { CHANGING(CREATE, AT_FDCWD); return REAL(symlink)(target, path); }
WRAP(int, symlinkat, const char *target, int at, const char *path) { CHANGING(CREATE, at); return REAL(symlinkat)(target, at, path); }
WRAP(int, link, const char *target, const char *path) { linking(AT_FDCWD, target); CHANGING(CREATE, AT_FDCWD); return REAL(link)(target, path); }
WRAP(int, linkat, int target_at, const char *target, int at, const char *path, int flags) { linking(target_at, target); CHANGING(CREATE, at); return REAL(linkat)(target_at, target, at, path, flags); }
WRAP(int, chmod, const char *path, mode_t mode) { CHANGING(OVERWRITE, AT_FDCWD); return REAL(chmod)(path, mode); }
WRAP(int, fchmodat, int at, const char *path, mode_t mode, int flags) { CHANGING(OVERWRITE, at); return REAL(fchmodat)(at, path, mode, flags); }
WRAP(int, rename, const char *from, const char *to) { RENAMING(AT_FDCWD, AT_FDCWD); return REAL(rename)(from, to); }
WRAP(int, renameat, int from_at, const char *from, int to_at, const char *to) { RENAMING(from_at, to_at); return REAL(renameat)(from_at, from, to_at, to); }
WRAP(int, renameat2, int from_at, const char *from, int to_at, const char *to, unsigned flags) { RENAMING(from_at, to_at); return REAL(renameat2)(from_at, from, to_at, to, flags); }

/* The name of a temporary file is known only once it exists. */
static void note_made(const char *path) {
    FULL;
    changing(MADE, AT_FDCWD, &path, full);
}
#define TEMPORARY(name) WRAP(int, name, char *path, int first, int second) { int file = REAL(name)(path, first, second); if (file >= 0) note_made(path); return file; }
WITH_64(TEMPORARY, mkstemp) WITH_64(TEMPORARY, mkostemp) WITH_64(TEMPORARY, mkstemps) WITH_64(TEMPORARY, mkostemps)
WRAP(char *, mkdtemp, char *path) { char *made = REAL(mkdtemp)(path); if (made) note_made(made); return made; }

#define ACCESS(name) WRAP(int, name, const char *path, int how) { READING('l', AT_FDCWD); return REAL(name)(path, how); }
ACCESS(access) ACCESS(eaccess) ACCESS(euidaccess)
WRAP(int, faccessat, int at, const char *path, int how, int flags) { READING('l', at); return REAL(faccessat)(at, path, how, flags); }
WRAP(DIR *, opendir, const char *path) { READING('d', AT_FDCWD); return REAL(opendir)(path); }
WRAP(DIR *, fdopendir, int at) { const char *path = "."; READING('d', at); return REAL(fdopendir)(at); }

/* Before glibc 2.33, programs reach stat through __xstat. */
#define OLD_STAT(name) WRAP(int, name, int version, const char *path, void *status) { READING('l', AT_FDCWD); return REAL(name)(version, path, status); }
#define OLD_STATAT(name) WRAP(int, name, int version, int at, const char *path, void *status, int flags) { READING('l', at); return REAL(name)(version, at, path, status, flags); }
WITH_64(OLD_STAT, __xstat) WITH_64(OLD_STAT, __lxstat) WITH_64(OLD_STATAT, __fxstatat)
#if __GLIBC_PREREQ(2, 33)
#define STAT(name) WRAP(int, name, const char *path, void *status) { READING('l', AT_FDCWD); return REAL(name)(path, status); }
#define STATAT(name) WRAP(int, name, int at, const char *path, void *status, int flags) { READING('l', at); return REAL(name)(at, path, status, flags); }
WITH_64(STAT, stat) WITH_64(STAT, lstat) WITH_64(STATAT, fstatat)
#endif
#if __GLIBC_PREREQ(2, 28)
WRAP(int, statx, int at, const char *path, int flags, unsigned mask, void *status) { READING('l', at); return REAL(statx)(at, path, flags, mask, status); }
#endif

#include "processes.h"
