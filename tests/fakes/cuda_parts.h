/* tests/fakes/cuda_parts.h: what the fake driver's files share. One lock guards all of it. */
#pragma once
#include "tests/fakes/cuda.h"

#include <stdlib.h>
#include <string.h>

#define MIB ((uint64_t)1 << 20)
#define PAGE (2 * MIB)
#define MOST_DEVICES 16
#define ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))
#define NEW(type) ((type *)calloc(1, sizeof(type)))

enum {
    INVALID_VALUE = 1,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    ON_HOST = -1, /* in place of a device */
};

struct cu_context {
    int device, users;
    bool alive;
    uint64_t raised[3];   /* the cost of each limit */
    struct region *chunk; /* where its next small block goes */
};

struct cu_stream {
    struct cu_context *context;
    struct cu_graph *capture;
};

/* A range of addresses, and the memory behind it. Arrays, modules and handles are regions too. */
struct region {
    enum {
        VACANT,
        BLOCK,
        CHUNK,
        OBJECT,
        POOLED,
        OF_GRAPH,
        RESERVED,
        PHYSICAL
    } kind;
    int device;
    struct cu_context *context; /* the one that it ends with, or NULL */
    uint64_t bytes, length;     /* counted for it, and addressable */
    unsigned users;
    unsigned short_address;
    struct cu_pool *pool;
    struct write *writes;
    struct mapping *mappings;
    struct region *next_vacant;
};

/* Takes the lock to the end of the block, or returns if cuInit() has not been called. */
bool fake_enter(void);
void fake_leave(const bool *entered);
#define ENTER()                                                                                                        \
    __attribute__((cleanup(fake_leave))) const bool entered = fake_enter();                                            \
    if (!entered)                                                                                                      \
    return CU_NOT_INITIALIZED

#define REQUIRE(condition, error)                                                                                      \
    if (!(condition))                                                                                                  \
    return error

/* cuda_cards.c */
bool device_exists(int device);
/* Changes the true count, unless the card has no room. */
bool device_count(int device, int64_t bytes);
int device_at(const struct cu_location *location);

/* cuda_contexts.c */
struct cu_context *context_current(void); /* NULL unless it is alive */
struct cu_context *context_of(const struct cu_stream *stream);
struct cu_graph *capture_of(const struct cu_stream *stream);

/* cuda_memory.c */
struct region *region_new(int kind, int device, struct cu_context *context, uint64_t bytes, uint64_t length);
void region_end(struct region *region);
void regions_end_with(const struct cu_context *context);
cu_address region_address(const struct region *region);
struct region *region_at(cu_address address);
cu_result region_free(cu_address address, struct cu_stream *stream, bool at_once);

/* cuda_virtual.c */
void mappings_end(struct region *region);

/* cuda_pools.c */
void pool_give_back(struct region *region, struct cu_stream *stream, bool at_once);
void pools_synchronise(void);

/* cuda_graphs.c */
cu_address graph_allocate(struct cu_graph *graph, int device, size_t bytes, struct cu_node **node);
cu_result graph_free(struct cu_graph *graph, cu_address address, struct cu_node **node);
void graph_give_back(struct region *region);
