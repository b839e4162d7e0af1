/* Before a trial first changes a path outside its own folders, this records what was there, and saves it.
   files/originals.py puts it back. A record is a symbolic link, which is made in one step and only once. */

enum change { CREATE, MADE, APPEND, UPDATE, OVERWRITE, TRUNCATE, REMOVE, MOVE };
#define LARGEST_COPIED (4LL << 30)
#define CLONE_FILE _IOW(0x94, 9, int)
static uint64_t last_refused;

static int look_at(const char *path, struct stat *status) {
    return !syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

static int is_within_any(const char *path, int first, int end) {
    while (first < end && !is_within(path, setting[first])) first++;
    return first < end;
}

static int is_own(const char *path) {
    return is_within(path, setting[MIRROR]) || is_within_any(path, OWN_FOLDERS, GUARDED_FOLDERS);
}

/* Other programs share these, and check them before use. */
static int is_cache(const char *path) {
    const char *name = strrchr(path, '/'), *in_home = path + strlen(setting[HOME]);
    if (!strcmp(name, "/__pycache__") || (strstr(path, "/__pycache__/") && strstr(name, ".pyc"))) return 1;
    if (is_within_any(path, GUARDED_FOLDERS, FIELDS)) return 0;
    return is_within(path, setting[HOME]) && !strncmp(in_home, "/.", 2) && name > in_home;
}

/* Names the disk of a path that other machines cannot see. It is empty on a network file system. */
static void name_disk(const char *path, char *disk) {
    static const unsigned long LOCAL[] = {0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0x2fc12fc1, 0x858458f6};
    char folder[strlen(path) + 1], boot[9] = "", *slash;
    struct statfs system = {0};
    struct stat status = {0};
    strcpy(folder, path);
    do {
        slash = strrchr(folder, '/');
        slash[slash == folder] = 0;
    } while (!look_at(folder, &status) && slash != folder);
    statfs(folder, &system);
    *disk = 0;
    for (unsigned at = 0; at < sizeof LOCAL / sizeof *LOCAL; at++) {
        if ((unsigned long)system.f_type != LOCAL[at]) continue;
        int file = syscall(SYS_openat, AT_FDCWD, "/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
        syscall(SYS_read, file, boot, 8);
        syscall(SYS_close, file);
        sprintf(disk, "%s-%lu", boot, (unsigned long)status.st_dev);
    }
}

#define RECORD_OF(path) \
    char disk[40], record[strlen(setting[ORIGINALS]) + 20]; \
    name_disk(path, disk); \
    sprintf(record, "%s/%016lx", setting[ORIGINALS], (unsigned long)hash_of(hash_of(1, disk), path))

enum owner { NOBODY, ANOTHER, THIS_TRIAL };

/* Also gives the mode of what was there, which is 0 if nothing was. */
static enum owner owner_of(const char *record, mode_t *mode) {
    char start[80] = "";
    size_t length = strlen(setting[OWNER]);
    if (syscall(SYS_readlinkat, AT_FDCWD, record, start, sizeof start - 1) < 0) return NOBODY;
    if (strncmp(start, setting[OWNER], length) || start[length] != *SEPARATOR) return ANOTHER;
    *mode = strtoul(start + length + 1, NULL, 10);
    return THIS_TRIAL;
}

static int is_in_a_new_folder(char *path) {
    char *slash = strrchr(path, '/');
    mode_t mode = 1;
    if (slash == path) return 0;
    *slash = 0;
    RECORD_OF(path);
    *slash = '/';
    return owner_of(record, &mode) == THIS_TRIAL && !mode;
}

static int copy_file(const char *path, const char *copy, off_t size) {
    struct rlimit largest;
    int from = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    int to = syscall(SYS_openat, AT_FDCWD, copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    getrlimit(RLIMIT_FSIZE, &largest);
    long sent = from >= 0 && to >= 0 && (rlim_t)size <= largest.rlim_cur ? 1 : -1;
    if (sent > 0 && !ioctl(to, CLONE_FILE, from)) sent = 0;
    while (sent > 0 && size <= LARGEST_COPIED) sent = sendfile(to, from, NULL, 1 << 30);
    syscall(SYS_close, from);
    return !syscall(SYS_close, to) && !sent;
}

/* A file that only loses its name needs no copy. Nor does a large one whose content is about to be dropped. */
static int save(enum change change, const char *path, const struct stat *status, const char *saved) {
    char partial[strlen(saved) + 2];
    sprintf(partial, "%s~", saved);
    syscall(SYS_unlinkat, AT_FDCWD, partial, 0);
    int is_replaced = change == TRUNCATE && status->st_size > LARGEST_COPIED, is_saved = 0;
    if (S_ISLNK(status->st_mode)) {
        char target[PATH_MAX];
        is_saved = read_link(path, target) && !syscall(SYS_symlinkat, target, AT_FDCWD, partial);
    } else if ((change == REMOVE || is_replaced) && !syscall(SYS_linkat, AT_FDCWD, path, AT_FDCWD, partial, 0)) {
        is_saved = !is_replaced || !syscall(SYS_unlinkat, AT_FDCWD, path, 0);
        if (is_saved && is_replaced) syscall(SYS_mknodat, AT_FDCWD, path, status->st_mode, 0);
    } else {
        is_saved = copy_file(path, partial, status->st_size);
    }
    if (is_saved) return !syscall(SYS_renameat, AT_FDCWD, partial, AT_FDCWD, saved);
    syscall(SYS_unlinkat, AT_FDCWD, partial, 0);
    return 0;
}

static int refuse(char kind, const char *path) {
    note(kind, path);
    last_refused = hash_of(1, strrchr(path, '/'));
    return 0;
}

/* Fortran opens each file for writing too, and is content to read it if that fails. */
static void note_fallback(const char *path) {
    if (last_refused && last_refused == hash_of(1, strrchr(path, '/'))) note('f', path);
    last_refused = 0;
}

/* Saving may take minutes, and a thread may be held up. So we note when a call that changes a recorded path begins
   and when it is done, lest its own change be taken for someone else's. */
static __thread int is_changing __attribute__((tls_model("initial-exec")));

static void note_changing(int now) {
    if (is_changing != now) note_numbers('C', syscall(SYS_gettid), now, 0, 0);
    is_changing = now;
}

static void end_call(char (*full)[PATH_MAX]) {
    (void)full;
    note_changing(0);
}

static int record_and_save(enum change change, const char *path, const struct stat *status) {
    RECORD_OF(path);
    char host[HOST_NAME_MAX + 1] = "", text[strlen(path) + 300], saved[sizeof record + 8];
    struct stat unused;
    mode_t mode = 0;
    gethostname(host, HOST_NAME_MAX);
    sprintf(saved, "%s.saved", record);
    sprintf(text, "%s\x1f%u\x1f%lu\x1f%ld\x1f%ld\x1f%s\x1f%s\x1f%s", setting[OWNER], status->st_mode, (unsigned long)status->st_ino,
            (long)status->st_size, status->st_mtim.tv_sec * 1000000000L + status->st_mtim.tv_nsec, host, disk, path);
    note_changing(1);
    note('c', path);
    while (syscall(SYS_symlinkat, text, AT_FDCWD, record)) {
        if (errno != EEXIST) return refuse('F', path);
        enum owner owner = owner_of(record, &mode);
        if (owner == ANOTHER) return refuse('B', path);
        if (owner == THIS_TRIAL && (!mode || S_ISDIR(mode) || look_at(saved, &unused))) return 1;
        usleep(2000); /* Another process of this trial is saving it. */
    }
    if (!status->st_mode || S_ISDIR(status->st_mode) || save(change, path, status, saved)) return 1;
    syscall(SYS_unlinkat, AT_FDCWD, record, 0);
    return refuse('F', path);
}

/* A write through a new hard link changes the file under its old name too, so that name is recorded. */
#define LINK_RECORD_OF(status) \
    char record[strlen(setting[ORIGINALS]) + 80]; \
    sprintf(record, "%s/%s.link-%lu", setting[ORIGINALS], setting[OWNER], (unsigned long)(status).st_ino)

static void record_hard_link(const char *path) {
    struct stat status;
    if (!*setting[ORIGINALS] || is_own(path) || !look_at(path, &status)) return;
    LINK_RECORD_OF(status);
    syscall(SYS_symlinkat, path, AT_FDCWD, record);
}

static int take_old_name(char *path) {
    char old[PATH_MAX];
    struct stat status, of_old;
    if (!look_at(path, &status) || !S_ISREG(status.st_mode) || status.st_nlink < 2) return 0;
    LINK_RECORD_OF(status);
    if (!read_link(record, old) || !look_at(old, &of_old) || of_old.st_ino != status.st_ino || !strcmp(old, path)) return 0;
    return strcpy(path, old), 1;
}

/* Returns whether the change may go ahead. The path's folder holds no link. */
static int keep_original(enum change change, const char *named) {
    char path[PATH_MAX];
    struct stat status = {0};
    int follows_links = change >= APPEND && change <= TRUNCATE;
    if (!*setting[ORIGINALS]) return 1;
    strcpy(path, named);
    for (int hops = 0; follows_links && look_at(path, &status) && S_ISLNK(status.st_mode); hops++) {
        char target[PATH_MAX];
        if (hops == 40 || !read_link(path, target) || strlen(path) + strlen(target) >= PATH_MAX) return 1;
        strcpy(*target == '/' ? path : strrchr(path, '/') + 1, target);
        if (is_of_the_kernel(path) || !resolve_folder(path)) return 1;
        leave_mirror(path, 0);
    }
    if (follows_links && take_old_name(path)) change = OVERWRITE;
    if (is_own(path)) return 1;
    if (is_within(path, setting[ORIGINALS])) return refuse('F', path);
    int exists = change != MADE && look_at(path, &status);
    if (!exists) status = (struct stat){0};
    if (exists ? change == CREATE : change == MOVE) return 1;
    if (exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode)) return 1;
    int is_shared_memory = exists && is_within(path, "/dev/shm") && strrchr(path, '/') == path + strlen("/dev/shm") && !S_ISDIR(status.st_mode);
    if (is_shared_memory || is_cache(path)) return note_once('s', path), 1;
    if (change == APPEND && !is_within_any(path, GUARDED_FOLDERS, FIELDS) && !is_in_a_new_folder(path)) return note_once('a', path), 1;
    /* The call itself will fail on a file that may only be read. */
    if (exists && follows_links && status.st_uid != geteuid() && syscall(SYS_faccessat, AT_FDCWD, path, W_OK)) return 1;
    return record_and_save(change, path, &status);
}

/* A folder that is renamed takes all below it along. Both paths are buffers of PATH_MAX bytes. */
static int keep_originals_below(char *from, char *to) {
    char entries[1024] __attribute__((aligned(8)));
    size_t from_length = strlen(from), to_length = strlen(to);
    if (!*setting[ORIGINALS] || *from != '/' || *to != '/' || (is_own(from) && is_own(to))) return 1;
    int folder = syscall(SYS_openat, AT_FDCWD, from, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), is_kept = 1;
    for (long size; folder >= 0 && is_kept && (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size && is_kept; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            const char *name = ((struct dirent64 *)(entries + at))->d_name;
            if (!strcmp(name, ".") || !strcmp(name, "..")) continue;
            snprintf(from + from_length, PATH_MAX - from_length, "/%s", name);
            snprintf(to + to_length, PATH_MAX - to_length, "/%s", name);
            is_kept = keep_original(MOVE, from) && keep_original(REMOVE, to) && keep_originals_below(from, to);
        }
    }
    if (folder >= 0) syscall(SYS_close, folder);
    from[from_length] = to[to_length] = 0;
    return is_kept;
}
