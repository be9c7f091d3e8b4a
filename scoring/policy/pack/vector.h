/* scoring/policy/pack/vector.h: eight floats at a time, in whatever instructions the processor has. */
#pragma once
#include <stdint.h>

enum {
    LANES = 8
};
typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));
typedef int32_t lane_ints __attribute__((vector_size(LANES * sizeof(float))));

/* Builds a function twice and picks at load time. Neither form fuses multiplies, so both give the same bits. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

/* Macros, since the way to pass such a vector to a function differs between the two forms. */
#define LANES_AT(floats) (*(lanes *)(floats))
#define LANES_PICK(mask, yes, no) ((lanes)(((mask) & (lane_ints)(yes)) | (~(mask) & (lane_ints)(no))))
#define LANES_MIN(a, b) LANES_PICK((a) < (b), (a), (b))
#define LANES_FLOOR(a) __builtin_convertvector(__builtin_convertvector((a), lane_ints), lanes)
#define LANES_SUM(a) ((((a)[0] + (a)[4]) + ((a)[2] + (a)[6])) + (((a)[1] + (a)[5]) + ((a)[3] + (a)[7])))
