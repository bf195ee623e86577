/* A disk that keeps only what was synced, and a crash at a chosen sync. It is loaded with LD_PRELOAD.
 *
 * DISK_HOME      the folder whose files are watched
 * DISK_COPY      where each of them is copied as it is synced
 * DISK_CRASH_AT  the process is killed on entering its Nth sync of any file
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int syncs;

static int copy_of(const char *path, char *copy) {
    const char *home = getenv("DISK_HOME");
    if (!home || strncmp(path, home, strlen(home)) || path[strlen(home)] != '/') return 0;
    return snprintf(copy, PATH_MAX, "%s%s", getenv("DISK_COPY"), path + strlen(home)) < PATH_MAX;
}

/* A deletion lasts only once its folder is synced. */
static void sync_home(int home) {
    DIR *copies = opendir(getenv("DISK_COPY"));
    for (struct dirent *entry; (entry = readdir(copies));)
        if (faccessat(home, entry->d_name, F_OK, 0)) unlinkat(dirfd(copies), entry->d_name, 0);
    closedir(copies);
}

int fsync(int descriptor) {
    const char *crash_at = getenv("DISK_CRASH_AT");
    char link[64], path[PATH_MAX] = {0}, copy[PATH_MAX];
    struct stat file;
    if (crash_at && __atomic_add_fetch(&syncs, 1, __ATOMIC_SEQ_CST) == atoi(crash_at)) kill(getpid(), SIGKILL);
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) < 0 || fstat(descriptor, &file)) abort();
    if (getenv("DISK_HOME") && !strcmp(path, getenv("DISK_HOME"))) sync_home(descriptor);
    if (!S_ISREG(file.st_mode) || !copy_of(path, copy)) return 0;

    /* Closing a second descriptor would drop SQLite's locks, so one is opened only where it must be. */
    int write_only = (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY;
    int from = write_only ? open(link, O_RDONLY) : descriptor;
    int to = open(copy, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (off_t done = 0; done < file.st_size;)
        if (sendfile(to, from, &done, file.st_size - done) <= 0) abort();
    close(to);
    if (write_only) close(from);
    return 0;
}

int fdatasync(int descriptor) { return fsync(descriptor); }

/* A key is synced under a draft's name, and then linked to its own. */
int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    char from_copy[PATH_MAX], to_copy[PATH_MAX];
    int failed = syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
    if (!failed && copy_of(from, from_copy) && copy_of(to, to_copy)) rename(from_copy, to_copy);
    return failed;
}

int link(const char *from, const char *to) { return linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }
