/*
 * A backend turns ops into kernels in four steps. It chooses how to run each op, claims the ops
 * that it takes, packs their weights, and binds shapes to those. A kernel runs without allocating.
 */
#ifndef LW_TENSOR_OPS_BACKEND_H
#define LW_TENSOR_OPS_BACKEND_H

#include <stdatomic.h>

#include "base/team.h"
#include "tensor_ops/op.h"

/* The most ops in one kernel. */
#define LW_MAX_FUSED 4

/* See gpu.h. */
typedef struct lw_stream lw_stream;

typedef enum lw_algorithm {
    LW_BY_REFERENCE, /* the op's own definition, which is slow */
    LW_BY_KERNEL,    /* the backend's only kernel for this kind of op */
    LW_BY_DIRECT,
    LW_BY_DEPTHWISE,
    LW_BY_WINOGRAD,
    LW_BY_SIMULATION, /* of the PROMISE accelerator */
} lw_algorithm;

/* How a backend runs an op. */
typedef struct lw_choice {
    lw_algorithm algorithm;
    lw_precision precision; /* of its arithmetic; the knob only permits one */
    int tile;               /* the side of a Winograd tile */
    int halved_axis;        /* of NHWC, along which such a tile has every second output; or 0 */
    bool is_full_range;     /* int8 with no limit from 16-bit sums */
    bool is_lossless;       /* integers that are the operands' own levels, or else a wider format */
    bool is_rotated;        /* a dense layer's inputs, against outlier channels */
} lw_choice;

/* An op's weights in a backend's layout, for any input shape. A backend extends this struct. */
typedef struct lw_weights {
    lw_pool pool;     /* owns this struct too */
    lw_choice choice; /* as asked for, or wider if the weights did not fit that precision */
    /* Each filter's step, if its weights were rounded to int8 as they came; else NULL. */
    const float *steps;
} lw_weights;

/*
 * An op's shapes describe one unit of work, usually a sample. A call covers several units, laid
 * end to end in every operand that is not constant.
 */
typedef struct lw_call {
    size_t units;
    /* The first op's inputs, then each further op's inputs but for its first. */
    const void *const *inputs;
    /*
     * Outputs overlap no input. But an elementwise op may overwrite a same-shaped first input, and
     * a kernel its `addend`.
     */
    union {
        void *output;
        void *outputs[LW_MAX_OUTPUTS];
    };
    const lw_team *team;
    char *scratch; /* `scratch_stride` bytes for each worker, on cache lines */
    size_t scratch_stride;
    double *op_seconds;       /* optional: a fused kernel adds each op's relative time here */
    const void *next_weights; /* optional: the next kernel's `first_weights`, to prefetch */
    uint64_t noise_stream; /* simulated errors depend on this plus the unit, and on nothing else */
    lw_stream *stream;     /* on a GPU, which has one worker and needs no team */
    _Atomic(const char *) *fault; /* optional: receives a fault in the data, such as a bad index */
} lw_call;

/* A backend extends this struct. A kernel never changes, so calls may overlap. */
typedef struct lw_kernel {
    void (*run)(const struct lw_kernel *self, const lw_call *call);
    void (*release)(struct lw_kernel *self); /* optional: for what is not in the pool */
    lw_pool pool;                            /* owns the kernel itself too */
    struct lw_kernel *inner;                 /* another kernel that it owns; may be NULL */
    lw_weights *own_weights[LW_MAX_FUSED];   /* NULL where the caller owns the weights */
    size_t scratch_bytes;                    /* per worker */
    size_t
        addend; /* an input of its calls, beyond the first, that the output may overwrite; or 0 */
    const void *first_weights; /* optional: where it starts to read its weights */
    /* Rough cycles per unit, and per call to load the weights. They set the size of a chunk. */
    double unit_cost, call_cost;
    lw_choice choices[LW_MAX_FUSED];
    char method[LW_MAX_FUSED][48]; /* each choice as text, for reports */
} lw_kernel;

typedef struct lw_kernel_request {
    /* A chain: each op's output is the next one's first input, and nothing else reads it. */
    const lw_op *ops;
    size_t op_count;
    size_t batch; /* the most units in a call */
    const lw_allocator *allocator;
    /* For a GPU. It must outlive the kernel. Wait for it before another stream runs the kernel. */
    lw_stream *stream;
    lw_choice choices[LW_MAX_FUSED];
    const lw_weights *weights[LW_MAX_FUSED]; /* for binding; NULL for an op that has none packed */
} lw_kernel_request;

typedef struct lw_backend {
    const char *name;
    /* Must accept any op, even one that `claim` would refuse. */
    lw_choice (*choose)(const struct lw_backend *self, const lw_op *op, size_t batch);
    /* How many of the leading ops it runs as one kernel. With 0, the first falls to the CPU. */
    size_t (*claim)(const lw_kernel_request *request);
    /*
     * Optional. For an output: whether the op can write the float32 `*operand` in a narrower form,
     * to which it then sets it. For an input: whether it can read the form that `*operand` has. A
     * value is narrowed only if its producer and all its consumers agree.
     */
    bool (*narrow)(const lw_op *op, lw_choice choice, bool is_output, lw_operand *operand);
    /*
     * Optional, and only for convolutions, whose weights are loaded for this call alone. Sets
     * `*out`, even on failure, or leaves it NULL.
     */
    lw_status (*pack)(const struct lw_backend *self, const lw_op *op, lw_choice choice,
                      const lw_allocator *allocator, lw_weights **out, lw_error *err);
    /* The kernel may point into the weights and the ops' constants. Sets `*out` even on failure. */
    lw_status (*bind)(const struct lw_backend *self, const lw_kernel_request *request,
                      lw_kernel **out, lw_error *err);
    /* Optional, with `narrow`: copies one unit of a narrowed operand to float32, or from it. */
    void (*reformat)(const struct lw_backend *self, const lw_operand *narrowed, bool widens,
                     const void *from, void *to);
} lw_backend;

/* Wrappers that leave `*out` NULL on failure. It is also NULL for an op with nothing to pack. */
lw_status lw_backend_pack(const lw_backend *backend, const lw_op *op, lw_choice choice,
                          const lw_allocator *allocator, lw_weights **out, lw_error *err);
lw_status lw_backend_bind(const lw_backend *backend, const lw_kernel_request *request,
                          lw_kernel **out, lw_error *err);

/* Chooses, packs and binds ops that the backend claims. The kernel owns its weights. */
lw_status lw_backend_prepare(const lw_backend *backend, lw_kernel_request request, lw_kernel **out,
                             lw_error *err);

/* Each returns a zeroed struct of `size` bytes that extends its type; NULL if out of memory. */
void *lw_kernel_create(const lw_kernel_request *request, size_t size);
void *lw_weights_create(const lw_allocator *allocator, lw_choice choice, size_t size);

/* Both accept NULL. */
void lw_kernel_destroy(lw_kernel *kernel);
void lw_weights_destroy(lw_weights *weights);

#endif
