#include "limiter/ledger.h"

#include "limiter/ledger_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#define MOST_ATTEMPTS 20

extern int glibc_at_fork(void (*)(void), void (*)(void), void (*)(void), void *) __asm__("__register_atfork") BORROWED;
extern int posix_at_fork(void (*)(void), void (*)(void), void (*)(void)) __asm__("pthread_atfork") BORROWED;
/* The linker's bounds for all that is PER_PROCESS. */
extern char __start_per_process[] __attribute__((visibility("hidden")));
extern char __stop_per_process[] __attribute__((visibility("hidden")));

PER_PROCESS struct lock books;
static PER_PROCESS struct ledger_file *file;
static PER_PROCESS uint64_t file_identity;

/* This process's charge on each card.
 *
 * An entry's lock shows that its owner is alive. It lasts as long as the open file does, and what keeps that open is no
 * descriptor but the anchor: a mapping that children do not inherit. So the program cannot close it by accident, and it
 * ends exactly when the device memory does, at exit, on a kill or on exec. */
static PER_PROCESS struct account {
    const struct card *card; /* NULL until it is first charged */
    uint64_t bytes;
    struct ledger_entry *entry; /* NULL if the others cannot be told */
    void *anchor;
} accounts[MOST_CARDS];

/* Holding the lock keeps the child from inheriting a descriptor of the file, and so an entry's lock. */
static void before_fork(void)
{
    lock_take(&books);
}

static void in_parent(void)
{
    lock_release(&(struct lock *){&books});
}

static void in_child(void)
{
    for (uintptr_t at = (uintptr_t)__start_per_process; at < (uintptr_t)__stop_per_process; at++)
        *(char *)pointer_to(at) = 0;
}

void ledger_follow_forks(void)
{
    static bool following;
    if (LOAD(following) || __atomic_exchange_n(&following, true, __ATOMIC_SEQ_CST))
        return;
    if (glibc_at_fork)
        glibc_at_fork(before_fork, in_parent, in_child, NULL);
    else if (posix_at_fork)
        posix_at_fork(before_fork, in_parent, in_child);
}

static unsigned top(void)
{
    return file ? least(LOAD(file->top), LEDGER_ENTRIES) : 0;
}

/* Moves to the file that is open as fd, if the one in use has been deleted. */
static void attach(int fd)
{
    uint64_t identity = ledger_file_identity(fd);
    if (!identity || identity == file_identity)
        return;
    for (struct account *account = accounts; account < accounts + MOST_CARDS; account++) {
        unmap(account->anchor, 1);
        account->anchor = account->entry = NULL;
    }
    unmap(file, sizeof *file);
    file = map(sizeof *file, PROT_READ | PROT_WRITE, fd);
    file_identity = file ? identity : 0;
}

/* fd must be an open file of its own, and not the one that attach() mapped, since children inherit that mapping. */
static void claim_entry(struct account *account, int fd)
{
    unsigned at = 0;
    while (at < LEDGER_ENTRIES && !ledger_file_lock(fd, at, F_WRLCK))
        at++;
    if (at == LEDGER_ENTRIES || !file || ledger_file_identity(fd) != file_identity ||
        !(account->anchor = map(1, PROT_NONE, fd)))
        return;
    SYSTEM(madvise, account->anchor, 1, MADV_DONTFORK);
    account->entry = &file->entries[at];
    STORE(account->entry->bytes, account->bytes);
    STORE(account->entry->card_key, account->card->key);
    uint64_t seen = LOAD(file->top);
    while (seen <= at &&
           !__atomic_compare_exchange_n(&file->top, &seen, at + 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        continue;
}

/* A read lock is granted only on an entry with no owner, and keeps a new owner out meanwhile. */
static void clear_the_dead(int fd)
{
    for (unsigned at = 0; at < top(); at++) {
        if (LOAD(file->entries[at].bytes) && ledger_file_lock(fd, at, F_RDLCK)) {
            STORE(file->entries[at].bytes, 0);
            ledger_file_lock(fd, at, F_UNLCK);
        }
    }
}

static struct account *unlisted_account(void)
{
    for (struct account *account = accounts; account < accounts + MOST_CARDS; account++)
        if (account->card && !account->entry)
            return account;
    return NULL;
}

/* Opens the file anew, so that no descriptor is kept. Gives false if there is none to be had. */
static bool look_at_file(void)
{
    bool charged = false;
    for (unsigned i = 0; i < MOST_CARDS; i++)
        charged |= accounts[i].card != NULL;
    int fd = ledger_file_open(charged);
    if (fd < 0) {
        /* With no entry in it, this process has not kept the file from being deleted as unused. */
        if (!charged) {
            unmap(file, sizeof *file);
            file = NULL;
            file_identity = 0;
        }
        return false;
    }
    attach(fd);
    if (ledger_file_identity(fd) == file_identity)
        clear_the_dead(fd);
    SYSTEM(close, fd);
    return true;
}

/* Clears the charges of processes that have ended, and gets this one the entries that it lacks. */
static void refresh(void)
{
    struct account *account;
    for (int failures = 0; failures < MOST_ATTEMPTS && look_at_file() && (account = unlisted_account());) {
        int fd = ledger_file_open(false);
        if (fd >= 0) {
            claim_entry(account, fd);
            SYSTEM(close, fd);
        }
        if (!account->entry)
            nap(100 * ++failures);
    }
    if (unlisted_account())
        WARN_ONCE("this process has the memory limit to itself, since it cannot use a ledger in ", "/dev/shm or /tmp");
}

static struct account *account_of(const struct card *card)
{
    struct account *account = &accounts[card->index];
    if (!account->card) {
        account->card = card;
        refresh();
    }
    return account;
}

static uint64_t sum(const struct card *card)
{
    const struct account *account = &accounts[card->index];
    uint64_t bytes = account->bytes;
    for (unsigned at = 0, end = top(); at < end; at++)
        if (&file->entries[at] != account->entry && LOAD(file->entries[at].card_key) == card->key)
            bytes += LOAD(file->entries[at].bytes);
    return bytes;
}

static void set(struct account *account, uint64_t bytes)
{
    if (account->entry && bytes > account->bytes)
        STORE(account->entry->bytes, bytes);
    else if (account->entry)
        PUBLISH(account->entry->bytes, bytes);
    account->bytes = bytes;
}

/* Each process writes its claim and then reads the others'. Of two that race for the last room, at least one sees the
 * other and steps back. Both may, so they try again after different delays. */
static bool try_to_take(struct account *account, uint64_t bytes)
{
    const struct card *card = account->card;
    for (int attempt = 1; attempt <= MOST_ATTEMPTS && sum(card) + bytes <= card->limit; attempt++) {
        set(account, account->bytes + bytes);
        if (sum(card) <= card->limit)
            return true;
        set(account, account->bytes - bytes);
        nap(attempt * (SYSTEM(gettid, 0) % 64));
    }
    return false;
}

bool ledger_take(const struct card *card, uint64_t bytes)
{
    if (!card || !bytes)
        return true;
    if (bytes > card->limit)
        return false;
    if (try_to_take(account_of(card), bytes))
        return true;
    refresh();
    return try_to_take(account_of(card), bytes);
}

void ledger_change(const struct card *card, uint64_t from, uint64_t to)
{
    if (card && from != to) {
        struct account *account = account_of(card);
        set(account, excess(account->bytes + to, from));
    }
}

uint64_t ledger_used(const struct card *card)
{
    refresh();
    return sum(card);
}
