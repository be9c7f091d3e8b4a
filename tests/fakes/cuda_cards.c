/* The fake driver's cards, and their true count. Each is like a T4, whose context costs 80 MiB. */
#include "tests/fakes/cuda_count.h"
#include "tests/fakes/cuda_parts.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define COMPUTE_MODE 20
#define DEFAULT_CARDS "GPU-00000000-0000-0000-0000-00000000000a:16384,GPU-00000000-0000-0000-0000-00000000000b:16384"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialised, forked, shared;
static uint64_t alarm_bytes;
static int card_count;
static struct card {
    struct count_row own;
    uint64_t total;
    int row; /* from 1, once it has one */
} cards[MOST_DEVICES];

bool fake_enter(void)
{
    if (!__atomic_load_n(&initialised, __ATOMIC_ACQUIRE))
        return false;
    pthread_mutex_lock(&lock);
    return true;
}

void fake_leave(const bool *entered)
{
    if (*entered)
        pthread_mutex_unlock(&lock);
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* As with the driver, the child of a process that has used CUDA cannot. */
static void in_child(void)
{
    initialised = false;
    forked = true;
    pthread_mutex_unlock(&lock);
}

static void read_cards(void)
{
    struct card all[MOST_DEVICES] = {0};
    int count = 0;
    char *list = strdup(getenv("FAKE_CUDA_CARDS") ?: DEFAULT_CARDS), *rest = list;
    for (char *item; count < MOST_DEVICES && (item = strsep(&rest, ",")) && *item; count++) {
        snprintf(all[count].own.uuid, sizeof all[count].own.uuid, "%s", strsep(&item, ":"));
        all[count].total = (item ? strtoull(item, NULL, 10) : 16384) * MIB;
    }
    free(list);
    rest = list = strdup(getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15");
    for (char *item; (item = strsep(&rest, ",")) && *item;)
        for (int i = 0; i < count && card_count < MOST_DEVICES; i++)
            if (*item <= '9' ? strtol(item, NULL, 10) == i : strcmp(item, all[i].own.uuid) == 0)
                cards[card_count++] = all[i];
    free(list);
    shared = getenv("FAKE_CUDA_STATE");
    alarm_bytes = strtoull(getenv("FAKE_CUDA_ALARM_MIB") ?: "0", NULL, 10) * MIB;
    pthread_atfork(before_fork, in_parent, in_child);
    __atomic_store_n(&initialised, card_count > 0, __ATOMIC_RELEASE);
}

cu_result cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REQUIRE(!flags, INVALID_VALUE);
    REQUIRE(!forked, CU_NOT_INITIALIZED);
    pthread_once(&once, read_cards);
    return card_count ? CU_OK : NO_DEVICE;
}

/* The mapping keeps the lock for as long as the process runs this program. */
static void claim_row(struct card *card)
{
    int fd = count_open();
    fchmod(fd, 0666);
    while (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = card->row++, .l_len = 1}) < 0)
        if (card->row == COUNT_ROWS)
            abort();
    madvise(mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0), 1, MADV_DONTFORK);
    pwrite(fd, &card->own, sizeof card->own, (card->row - 1) * sizeof card->own);
    close(fd);
}

/* A killed process's locks do not all go at one instant, so it looks again. No live one can free meanwhile. */
static void check_alarm(const struct card *card, int fd)
{
    for (int looks = 0; count_total(fd, card->own.uuid) > alarm_bytes; looks++) {
        if (looks == 50) {
            fprintf(stderr, "fake CUDA: %s holds %llu MiB\n", card->own.uuid,
                    (unsigned long long)(count_total(fd, card->own.uuid) / MIB));
            abort();
        }
        usleep(10000);
    }
}

bool device_count(int device, int64_t bytes)
{
    if (device == ON_HOST || !bytes)
        return true;
    struct card *card = &cards[device];
    int fd = shared ? count_open() : -1;
    if (fd >= 0) {
        while (fcntl(fd, F_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_start = COUNT_ROWS, .l_len = 1}) < 0)
            continue;
        if (!card->row)
            claim_row(card);
    }
    bool fits = bytes < 0 || (fd < 0 ? card->own.bytes : count_total(fd, card->own.uuid)) + bytes <= card->total;
    card->own.bytes += fits ? bytes : 0;
    if (fd >= 0) {
        pwrite(fd, &card->own, sizeof card->own, (card->row - 1) * sizeof card->own);
        if (alarm_bytes && bytes > 0)
            check_alarm(card, fd);
        close(fd);
    }
    return fits;
}

static uint64_t used(int device)
{
    return shared ? count_used(cards[device].own.uuid) : cards[device].own.bytes;
}

uint64_t fake_cuda_used(int device)
{
    ENTER();
    return used(device);
}

bool device_exists(int device)
{
    return device >= 0 && device < card_count;
}

int device_at(const struct cu_location *location)
{
    return location->type == CU_ON_DEVICE ? location->id : ON_HOST;
}

cu_result cuDriverGetVersion(int *version)
{
    *version = 13020;
    return CU_OK;
}

cu_result cuGetErrorName(cu_result error, const char **text)
{
    *text = error == CU_OK ? "CUDA_SUCCESS" : error == CU_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR";
    return CU_OK;
}

cu_result cuGetErrorString(cu_result error, const char **text)
{
    *text = error == CU_OK ? "no error" : error == CU_OUT_OF_MEMORY ? "out of memory" : "some other error";
    return CU_OK;
}

cu_result cuDeviceGetCount(int *count)
{
    ENTER();
    *count = card_count;
    return CU_OK;
}

cu_result cuDeviceGet(int *device, int position)
{
    ENTER();
    REQUIRE(device_exists(position), INVALID_DEVICE);
    *device = position;
    return CU_OK;
}

cu_result cuDeviceGetName(char *name, int size, int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    snprintf(name, size, "Fake GPU");
    return CU_OK;
}

cu_result cuDeviceGetUuid_v2(struct cu_uuid *uuid, int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    *uuid = (struct cu_uuid){0};
    size_t count = 0;
    for (const char *at = cards[device].own.uuid + strlen("GPU-"); *at && count < 2 * sizeof *uuid; at++) {
        if (*at != '-') {
            uuid->bytes[count / 2] |= strtol((char[]){*at, 0}, NULL, 16) << (count % 2 ? 0 : 4);
            count++;
        }
    }
    return CU_OK;
}

cu_result cuDeviceGetUuid(struct cu_uuid *uuid, int device)
{
    return cuDeviceGetUuid_v2(uuid, device);
}

cu_result cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    *value = attribute == CU_PROCESSOR_COUNT         ? 40
             : attribute == CU_THREADS_PER_PROCESSOR ? 1024
                                                     : attribute != COMPUTE_MODE;
    return CU_OK;
}

cu_result cuDeviceTotalMem_v2(size_t *total, int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    *total = cards[device].total;
    return CU_OK;
}

cu_result cuMemGetInfo_v2(size_t *free, size_t *total)
{
    ENTER();
    REQUIRE(context_current(), INVALID_CONTEXT);
    int device = context_current()->device;
    if (free)
        *free = cards[device].total - used(device);
    if (total)
        *total = cards[device].total;
    return CU_OK;
}

static unsigned shorten(size_t bytes)
{
    return bytes > UINT32_MAX ? UINT32_MAX : bytes;
}

cu_result cuDeviceTotalMem(unsigned *total, int device)
{
    size_t wide = 0;
    cu_result result = cuDeviceTotalMem_v2(&wide, device);
    *total = shorten(wide);
    return result;
}

cu_result cuMemGetInfo(unsigned *free, unsigned *total)
{
    size_t wide_free = 0, wide_total = 0;
    cu_result result = cuMemGetInfo_v2(&wide_free, &wide_total);
    *free = shorten(wide_free);
    *total = shorten(wide_total);
    return result;
}
