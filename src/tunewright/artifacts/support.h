#ifndef TUNEWRIGHT_SUPPORT_1
#define TUNEWRIGHT_SUPPORT_1

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#define TUNEWRIGHT_EXTERN extern "C"
#else
#define TUNEWRIGHT_EXTERN
#endif

#define TUNEWRIGHT_ANY INT64_MIN

enum {
    TUNEWRIGHT_OK = 0,
    TUNEWRIGHT_FAILED = 1, /* One of the kernel's own checks, as of bounds. The fault says which. */
    TUNEWRIGHT_NO_MEMORY = -1,
    TUNEWRIGHT_WRONG_ARGUMENT = -2,
    TUNEWRIGHT_WRONG_PROCESSOR = -3
};

/* The description is JSON: the kind of failure, and the texts between which the numbers go. */
typedef struct {
    const char *description;
    int64_t numbers[15];
} tunewright_fault;

/* Strides are in bytes. Without them, the array is dense and in C order. */
typedef struct {
    const void *data;
    const int64_t *shape, *strides;
    int rank, item;
} tunewright_array;

typedef struct {
    int64_t extent, longest, stride;
} tunewright_rule;

typedef int64_t tunewright_body(void *environment, int64_t begin, int64_t end, void *scratch);

static inline int64_t tunewright_stride(const tunewright_array *a, int axis)
{
    uint64_t stride = (uint64_t)a->item;
    if (a->strides) return a->strides[axis];
    while (++axis < a->rank) stride *= (uint64_t)a->shape[axis];
    return (int64_t)stride;
}

static inline int tunewright_is_empty(const tunewright_array *a)
{
    for (int axis = 0; axis < a->rank; axis++)
        if (!a->shape[axis]) return 1;
    return 0;
}

static inline int tunewright_fits(const tunewright_array *a, const tunewright_rule *rules, int64_t most)
{
    double size = 1, reach = 0;
    if (a->rank && !a->shape) return 0;
    int is_empty = tunewright_is_empty(a);
    for (int axis = 0; axis < a->rank; axis++) {
        const tunewright_rule *rule = rules + axis;
        int64_t extent = a->shape[axis], stride = tunewright_stride(a, axis);
        if (extent < 0 || (rule->extent != TUNEWRIGHT_ANY && extent != rule->extent)) return 0;
        if (rule->longest != TUNEWRIGHT_ANY && extent > rule->longest) return 0;
        if (rule->stride != TUNEWRIGHT_ANY && stride != rule->stride && extent > 1 && !is_empty)
            return 0;
        size *= (double)extent;
        reach += (double)extent * (stride < 0 ? -(double)stride : (double)stride);
    }
    return (a->data || is_empty) && size < (double)most && reach < (double)most;
}

static inline int tunewright_same(const tunewright_array *a, const tunewright_array *b)
{
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->shape[axis] != b->shape[axis]) return 0;
        if (a->shape[axis] > 1 && tunewright_stride(a, axis) != tunewright_stride(b, axis)) return 0;
    }
    return a->data == b->data;
}

/* The address at which the array's bytes start, or end. */
static inline uintptr_t tunewright_edge(const tunewright_array *a, int is_end)
{
    uintptr_t edge = (uintptr_t)a->data + (uintptr_t)(is_end ? a->item : 0);
    for (int axis = 0; axis < a->rank; axis++) {
        int64_t reach = (a->shape[axis] - 1) * tunewright_stride(a, axis);
        if ((reach > 0) == is_end) edge += (uintptr_t)reach;
    }
    return edge;
}

/* Arrays that lie between one another count as overlapping. */
static inline int tunewright_overlap(const tunewright_array *a, const tunewright_array *b)
{
    return !tunewright_is_empty(a) && !tunewright_is_empty(b) &&
           tunewright_edge(a, 0) < tunewright_edge(b, 1) &&
           tunewright_edge(b, 0) < tunewright_edge(a, 1);
}

/* Each stride must step over all that the shorter ones reach. */
static inline int tunewright_overlaps_itself(const tunewright_array *a)
{
    for (int axis = 0; axis < a->rank && !tunewright_is_empty(a); axis++) {
        int64_t stride = llabs(tunewright_stride(a, axis)), reach = a->item;
        for (int other = 0; other < a->rank; other++) {
            int64_t step = llabs(tunewright_stride(a, other));
            if (other != axis && step <= stride) reach += step * (a->shape[other] - 1);
        }
        if (a->shape[axis] > 1 && stride < reach) return 1;
    }
    return 0;
}

static inline int64_t *tunewright_put_array(int64_t *word, const tunewright_array *a)
{
    *word++ = (int64_t)(intptr_t)a->data;
    for (int axis = 0; axis < a->rank; axis++) *word++ = a->shape[axis];
    for (int axis = 0; axis < a->rank; axis++) *word++ = tunewright_stride(a, axis);
    return word;
}

static inline int64_t *tunewright_put_scalar(int64_t *word, const void *value, size_t size)
{
    *word = 0;
    memcpy(word, value, size);
    return word + 1;
}

/* Each thread gets an equal share of the groups, and aligned scratch whose first line is zero. */
static inline int64_t tunewright_parallel_for(
    tunewright_body *body, void *environment, int64_t groups, int64_t threads, int64_t bytes)
{
    int64_t status = 0, shares = threads < groups ? threads : groups;
#ifdef _OPENMP
#pragma omp parallel for num_threads(shares > 1 ? (int)shares : 1) if (shares > 1)
#else
    shares = shares > 0;
#endif
    for (int64_t share = 0; share < shares; share++) {
        int64_t own = TUNEWRIGHT_NO_MEMORY;
        char *memory = (char *)malloc((size_t)bytes + 128);
        if (memory) {
            void *scratch = memset(memory + (64 - (uintptr_t)memory % 64), 0, 64);
            own = body(environment, groups * share / shares, groups * (share + 1) / shares, scratch);
            free(memory);
        }
        if (own) __atomic_store_n(&status, own, __ATOMIC_RELAXED);
    }
    return status;
}

static inline int tunewright_launch(
    int64_t (*entry)(int64_t *), int64_t *words, int threads, tunewright_fault *fault)
{
    tunewright_fault unwanted;
    words[0] = (int64_t)(intptr_t)tunewright_parallel_for;
    words[1] = threads > 1 ? threads : 1;
    words[2] = (int64_t)(intptr_t)memset(fault ? fault : &unwanted, 0, sizeof unwanted);
    return (int)entry(words);
}

#endif
