#include "limiter/ledger_file.h"

#include "limiter/settings.h"
#include "limiter/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define PREFIX "gpupack-ledger-1-"
#define OPEN_FLAGS (O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

static const char *const folders[] = {"/dev/shm/", "/tmp/"};

static bool lock_range(int fd, unsigned first, unsigned count, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
    return SYSTEM(fcntl, fd, F_OFD_SETLK, &range) == 0;
}

bool ledger_file_lock(int fd, unsigned entry, short type)
{
    return lock_range(fd, entry, 1, type);
}

uint64_t ledger_file_identity(int fd)
{
    struct stat status = {0};
    SYSTEM(fstat, fd, &status);
    if (!status.st_nlink || !S_ISREG(status.st_mode) || status.st_size != sizeof(struct ledger_file))
        return 0;
    uint64_t both[] = {status.st_dev, status.st_ino};
    return hash_bytes(0, both, sizeof both);
}

static int open_existing(int folder, const char *path)
{
    int fd = SYSTEM(openat, folder, path, OPEN_FLAGS);
    if (fd < 0 || ledger_file_identity(fd))
        return fd;
    SYSTEM(close, fd);
    return -ENOENT;
}

static bool is_still_named(int folder, const char *name, int fd)
{
    int named = open_existing(folder, name);
    if (named < 0)
        return false;
    bool same = ledger_file_identity(named) == ledger_file_identity(fd);
    SYSTEM(close, named);
    return same;
}

/* The lock fails while any entry has an owner, and whoever takes an entry afterwards finds the file deleted. */
static void delete_if_unused(int folder, const char *name)
{
    int fd = open_existing(folder, name);
    if (fd < 0)
        return;
    if (lock_range(fd, 0, LEDGER_ENTRIES, F_WRLCK) && is_still_named(folder, name, fd))
        SYSTEM(unlinkat, folder, name, 0);
    lock_range(fd, 0, LEDGER_ENTRIES, F_UNLCK);
    SYSTEM(close, fd);
}

/* A group's last process may be killed, so its file is left for the next group to delete. */
static void delete_unused(const char *path)
{
    int folder = SYSTEM(openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    struct dirent64 listing[4] = {0};
    for (long length; (length = SYSTEM(getdents64, folder, listing, sizeof listing)) > 0;) {
        for (long at = 0; at < length;) {
            const struct dirent64 *file = (const void *)((const char *)listing + at);
            if (text_after(file->d_name, PREFIX))
                delete_if_unused(folder, file->d_name);
            at += file->d_reclen;
        }
    }
    SYSTEM(close, folder);
}

static struct line path_in(const char *folder)
{
    struct line path = {0};
    line_add(&path, folder);
    line_add(&path, PREFIX);
    line_add_number(&path, settings_group());
    return path;
}

/* The file gets its name only when it is whole and open to every user, since a container's processes may have several.
 * Its room is claimed at once, because a store to a mapping in a full file system would raise SIGBUS. */
static bool create_in(const char *folder)
{
    struct line path = path_in(folder), draft = path;
    struct timespec now = {0};
    SYSTEM(clock_gettime, 0, &now);
    line_add(&draft, ".");
    line_add_number(&draft, SYSTEM(gettid, 0) << 32 | now.tv_nsec);
    int fd = SYSTEM(openat, AT_FDCWD, draft.text, OPEN_FLAGS | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return false;
    void *zeros = map_zeroed(sizeof(struct ledger_file));
    bool whole = SYSTEM(write, fd, zeros, sizeof(struct ledger_file)) == sizeof(struct ledger_file) &&
                 SYSTEM(fchmod, fd, 0666) == 0;
    long linked = whole ? SYSTEM(linkat, AT_FDCWD, draft.text, AT_FDCWD, path.text, 0) : -ENOSPC;
    unmap(zeros, sizeof(struct ledger_file));
    SYSTEM(unlinkat, AT_FDCWD, draft.text, 0);
    SYSTEM(close, fd);
    /* ENOENT: another group took the draft for an unused file. */
    return linked == 0 || linked == -EEXIST || linked == -ENOENT;
}

int ledger_file_open(bool create)
{
    int fd = -ENOENT;
    for (size_t i = 0; i < ARRAY_LEN(folders) && fd < 0; i++)
        fd = open_existing(AT_FDCWD, path_in(folders[i]).text);
    for (size_t i = 0; i < ARRAY_LEN(folders) && fd < 0 && create; i++) {
        delete_unused(folders[i]);
        /* Another group may delete it before it is opened. */
        for (int attempt = 0; attempt < 10 && fd < 0 && create_in(folders[i]); attempt++)
            fd = open_existing(AT_FDCWD, path_in(folders[i]).text);
    }
    return fd;
}
