/* Running a reuse plan: gathering what each subgraph reads, and scattering what is kept. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/timing.h"
#include "runtime/video/reuse_plan.h"
#include "tensor_ops/sparse/move.h"

static double cost_of(const lw_plan *plan, size_t units)
{
    return (double)units * plan->unit_cost +
           (double)lw_ceil_div(units, plan->chunk) * plan->call_cost;
}

double lw_reuse_cost(lw_reuse_plan *plan, const uint8_t *mask)
{
    const double cycles_per_copy = 0.4;
    double cycles = 0;
    for (size_t i = 0; i < plan->grid_count; i++)
        lw_grid_cover(&plan->grids[i], plan->frame, mask);
    for (const lw_tiled_subgraph *s = plan->subgraphs; s < plan->subgraphs + plan->subgraph_count;
         s++) {
        const lw_grid *grid = s->grid;
        size_t units = grid ? lw_grid_units(grid) : 1;
        if (grid && s->role == LW_BY_STRIPS)
            units = lw_ceil_div(grid->pixel_count / grid->band + grid->run_count * s->strips.seam,
                                s->strips.width);
        cycles += (s->plan ? cost_of(s->plan, units) : 0) +
                  (grid ? cycles_per_copy * s->copies * (double)grid->pixel_count : 0);
    }
    return cycles / cost_of(plan->whole.plan, 1);
}

typedef struct running {
    const lw_executor *executor;
    const lw_run *run;
    lw_frame_job *job;
    lw_reuse_plan *plan;
} running;

static char *whole_address(const running *r, size_t value)
{
    const lw_home *home = &r->plan->homes[value];
    const lw_graph *graph = r->plan->graph;
    if (graph->values[value].data)
        return (char *)graph->values[value].data;
    if (home->kept != LW_NONE)
        return r->job->kept + home->kept;
    if (home->port < graph->input_count &&
        r->run->inputs[home->port].dtype == graph->values[value].dtype)
        return (char *)r->run->inputs[home->port].data;
    return home->whole != LW_NONE ? r->job->scratch + home->whole
                                  : r->run->outputs[home->port - graph->input_count];
}

static size_t bytes_of(const running *r, size_t value)
{
    return lw_value_bytes(&r->plan->graph->values[value]);
}

static size_t pixel_bytes(const running *r, size_t value, const lw_grid *grid)
{
    return bytes_of(r, value) / lw_pixel_count(grid->extent);
}

static char *input_address(const running *r, const lw_subgraph_input *in)
{
    return in->form == LW_AS_IT_IS
               ? whole_address(r, in->value)
               : r->job->scratch +
                     (in->form == LW_LISTED ? r->plan->homes[in->value].list : in->room);
}

static char *output_address(const running *r, const lw_tiled_subgraph *s, size_t output)
{
    return s->grid ? r->job->scratch + r->plan->homes[s->outputs[output]].list
                   : whole_address(r, s->outputs[output]);
}

static void choose_pixels(const running *r, const uint8_t *mask)
{
    for (lw_grid *grid = r->plan->grids; grid < r->plan->grids + r->plan->grid_count; grid++) {
        lw_grid_cover(grid, r->plan->frame, mask);
        lw_grid_list(grid);
    }
}

static bool differ(const float *a, const float *b, size_t count, float tolerance)
{
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = LW_MAX(fabsf(a[i]), largest);
    int beyond = 0;
    for (size_t i = 0; i < count; i++)
        beyond |= !(fabsf(a[i] - b[i]) <= tolerance * largest);
    return beyond;
}

/* A gate that is an image may change freely within the tiles that are computed anyway. */
static void check_gate(const running *r, const lw_tiled_subgraph *s, const lw_subgraph_input *in)
{
    lw_frame_job *job = r->job;
    const char *now = whole_address(r, in->value);
    char *before = job->kept + r->plan->homes[in->value].gate;
    const size_t bytes = pixel_bytes(r, in->value, s->grid);
    for (size_t i = 0; in->is_image && i < s->grid->pixel_count; i++)
        memcpy(before + s->grid->pixels[i] * bytes, now + s->grid->pixels[i] * bytes, bytes);
    if (!job->has_moved_gate && isfinite(job->gate_tolerance) &&
        differ((const float *)now, (const float *)before, bytes_of(r, in->value) / sizeof(float),
               job->gate_tolerance)) {
        job->has_moved_gate = true;
        if (job->may_widen)
            choose_pixels(r, NULL);
    }
    if (job->has_moved_gate && job->may_widen)
        memcpy(before, now, bytes_of(r, in->value));
}

static void fetch_input(const running *r, const lw_tiled_subgraph *s, const lw_subgraph_input *in)
{
    const char *whole = whole_address(r, in->value);
    char *room = r->job->scratch + in->room;
    const size_t units = lw_grid_units(s->grid);
    if (in->form == LW_GATHERED)
        lw_gather_blocks(whole, s->grid->pixels, units * s->grid->unit,
                         pixel_bytes(r, in->value, s->grid), room);
    for (size_t i = 0; in->form == LW_REPEATED && i < units; i++)
        memcpy(room + i * bytes_of(r, in->value), whole, bytes_of(r, in->value));
}

/* The plan's `inputs` and `outputs` have the addresses. */
static void run_plan(const running *r, const lw_tiled_subgraph *s, size_t units)
{
    const lw_run run = {s->plan,
                        .inputs = r->plan->inputs,
                        .outputs = r->plan->outputs,
                        .units = units,
                        .node_seconds =
                            r->run->node_seconds ? r->run->node_seconds + s->first_node : NULL,
                        .noise_stream = r->run->noise_stream};
    lw_executor_run(r->executor, &run);
}

static void run_subgraph_plan(const running *r, const lw_tiled_subgraph *s)
{
    for (size_t i = 0; i < s->input_count; i++)
        r->plan->inputs[i] = (lw_tensor){r->plan->graph->values[s->inputs[i].value].dtype,
                                         .data = input_address(r, &s->inputs[i])};
    for (size_t i = 0; i < s->output_count; i++)
        r->plan->outputs[i] = output_address(r, s, i);
    run_plan(r, s, s->grid ? lw_grid_units(s->grid) : 1);
}

/* Copies `count` pixels of a row to pixels that are `pitch` floats apart. */
static void join_row(const lw_image_part *part, const float *from, const size_t *columns,
                     size_t step, size_t count, float *to, size_t pitch)
{
    for (size_t x = 0; part->channel_step == 1 && x < count; x++)
        memcpy(to + x * pitch, from + (columns ? columns[x] : x * step),
               part->channels * sizeof *to);
    for (size_t c = 0; part->channel_step != 1 && c < part->channels; c++)
        for (size_t x = 0; x < count; x++)
            to[x * pitch + c] = from[c * part->channel_step + (columns ? columns[x] : x * step)];
}

static void run_join(const running *r, const lw_tiled_subgraph *s)
{
    const lw_grid *grid = s->grid;
    const lw_op *op = &r->plan->graph->nodes[s->first_node].op;
    const size_t pitch = (size_t)op->output.shape.dims[3];
    for (const lw_pixel_run *run = grid->runs; run < grid->runs + grid->run_count; run++) {
        const size_t width = run->right - run->left;
        for (size_t y = 0, first = run->first; y < run->rows; y++, first += width) {
            float *to = (float *)output_address(r, s, 0) + first * pitch;
            for (size_t i = 0; i < s->input_count; to += op->joining.parts[i++].channels) {
                const lw_image_part *part = &op->joining.parts[i];
                const float *from = (const float *)input_address(r, &s->inputs[i]);
                const size_t step = pixel_bytes(r, s->inputs[i].value, grid) / sizeof(float);
                if (s->inputs[i].form == LW_LISTED)
                    join_row(part, from + first * step + *part->rows + *part->columns, NULL, step,
                             width, to, pitch);
                else
                    join_row(part, from + part->rows[run->top + y], part->columns + run->left, 0,
                             width, to, pitch);
            }
        }
    }
}

static void fill(float *to, size_t count, float value)
{
    for (size_t i = 0; i < count; i++)
        to[i] = value;
}

/* Copies a piece's windows, and the image that follows up to the next piece. `is_last` pads the
 * rest. */
static void cut_piece(const running *r, const lw_tiled_subgraph *s, lw_piece piece, bool is_last,
                      float *strip)
{
    const lw_strips *strips = &s->strips;
    const lw_op *op = &r->plan->graph->nodes[s->first_node].op;
    const int64_t *dims = op->inputs->shape.dims;
    const size_t channels = (size_t)dims[3];
    const lw_reduction reduction = op->kind == LW_OP_POOL ? op->pool.reduction : LW_REDUCE_SUM;
    const float padding = reduction == LW_REDUCE_MAX   ? -INFINITY
                          : reduction == LW_REDUCE_MIN ? INFINITY
                                                       : 0;
    const size_t start = piece.slot * (size_t)strips->columns.stride;
    const size_t own = LW_MIN((piece.width + strips->seam) * (size_t)strips->columns.stride,
                              strips->input_width - start);
    const size_t width = is_last || piece.slot + piece.width + strips->seam >= strips->width
                             ? strips->input_width - start
                             : own;
    const int64_t left = lw_window_start(&strips->columns, piece.left);
    const size_t before = (size_t)lw_clamp(-left, 0, (int64_t)own);
    const size_t inside = (size_t)lw_clamp(dims[2] - left, (int64_t)before, (int64_t)own) - before;
    const float *image = (const float *)whole_address(r, s->inputs->value);
    for (size_t row = 0; row < strips->input_height; row++) {
        const int64_t y = lw_window_start(&strips->rows, piece.run->top) + (int64_t)row;
        const size_t copied = y >= 0 && y < dims[1] ? inside : 0;
        float *to = strip + (row * strips->input_width + start) * channels;
        fill(to, before * channels, padding);
        if (copied > 0)
            memcpy(to + before * channels,
                   image + (size_t)(y * dims[2] + left + (int64_t)before) * channels,
                   copied * channels * sizeof *to);
        fill(to + (before + copied) * channels, (width - before - copied) * channels, padding);
    }
}

/* Between a list and the strips of the output's shape. */
static void copy_piece(const lw_tiled_subgraph *s, lw_piece piece, size_t bytes, char *list,
                       char *strips, bool to_list)
{
    const lw_pixel_run *run = piece.run;
    for (size_t y = 0; y < run->rows; y++) {
        char *listed =
            list + (run->first + y * (run->right - run->left) + piece.left - run->left) * bytes;
        char *in_strip =
            strips +
            ((piece.strip % s->strips.most * s->grid->band + y) * s->strips.width + piece.slot) *
                bytes;
        memcpy(to_list ? listed : in_strip, to_list ? in_strip : listed, piece.width * bytes);
    }
}

static void run_strips(const running *r, const lw_tiled_subgraph *s)
{
    const lw_strips *strips = &s->strips;
    const size_t bytes = pixel_bytes(r, *s->outputs, s->grid);
    const size_t strip_values = lw_shape_count(&s->graph.inputs->shape);
    char *rooms[3];
    for (size_t i = 0; i < LW_COUNT(rooms); i++)
        rooms[i] = r->job->scratch + s->strip_rooms[i];
    lw_piece next = {0};
    for (bool has_next = lw_next_piece(s->grid, strips, &next); has_next;) {
        lw_piece piece = next;
        size_t pieces = 0;
        size_t units = 0;
        for (; has_next && next.strip < piece.strip + strips->most; pieces++) {
            const lw_piece own = next;
            has_next = lw_next_piece(s->grid, strips, &next);
            units = own.strip % strips->most + 1;
            cut_piece(r, s, own, !has_next, (float *)rooms[0] + (units - 1) * strip_values);
            if (s->input_count > 1)
                copy_piece(s, own, bytes, input_address(r, &s->inputs[1]), rooms[1], false);
        }
        for (size_t i = 0; i < s->input_count; i++)
            r->plan->inputs[i] = (lw_tensor){LW_F32, .data = rooms[i]};
        *r->plan->outputs = rooms[2];
        run_plan(r, s, units);
        for (; pieces > 0; pieces--, lw_next_piece(s->grid, strips, &piece))
            copy_piece(s, piece, bytes, output_address(r, s, 0), rooms[2], true);
    }
}

static void run_on_pixels(const running *r, const lw_tiled_subgraph *s)
{
    const lw_grid *grid = s->grid;
    for (size_t i = 0; i < s->input_count; i++)
        if (s->inputs[i].is_gate)
            check_gate(r, s, &s->inputs[i]);
    for (size_t i = 0; i < s->input_count; i++)
        if (s->inputs[i].form >= LW_GATHERED)
            fetch_input(r, s, &s->inputs[i]);
    (s->role == LW_BY_PIXELS   ? run_subgraph_plan
     : s->role == LW_BY_STRIPS ? run_strips
                               : run_join)(r, s);
    for (size_t i = 0; i < s->output_count; i++) {
        const size_t bytes = pixel_bytes(r, s->outputs[i], grid);
        char *list = output_address(r, s, i);
        /* A unit is quantised by its range, so its spare pixels must not hold leftovers. */
        for (size_t k = grid->pixel_count; s->role != LW_BY_PIXELS && k % grid->unit != 0; k++)
            memcpy(list + k * bytes, list + (k - 1) * bytes, bytes);
        if (r->plan->homes[s->outputs[i]].kept != LW_NONE)
            lw_scatter_blocks(list, grid->pixels, grid->pixel_count, bytes,
                              whole_address(r, s->outputs[i]));
    }
}

/* The time of a subgraph's gathers and scatters goes to its first node. */
static void run_subgraph(const running *r, const lw_tiled_subgraph *s)
{
    double *seconds = r->run->node_seconds ? r->run->node_seconds + s->first_node : NULL;
    double others = seconds ? -lw_now() : 0;
    for (size_t i = 0; seconds && i < s->node_count; i++)
        others += seconds[i];
    if (s->grid)
        run_on_pixels(r, s);
    else
        run_subgraph_plan(r, s);
    for (size_t i = 0; seconds && i < s->node_count; i++)
        others -= seconds[i];
    if (seconds)
        *seconds += fmax(others + lw_now(), 0);
}

void lw_run_frame(const lw_executor *executor, const lw_run *run, lw_frame_job *job)
{
    const double start = lw_now();
    lw_reuse_plan *plan = job->plan;
    const lw_graph *graph = plan->graph;
    const running r = {executor, run, job, plan};
    for (size_t i = 0; i < graph->input_count; i++) {
        const lw_value *value =
            graph->inputs[i].value == LW_NONE ? NULL : &graph->values[graph->inputs[i].value];
        if (value && !value->data && run->inputs[i].dtype != value->dtype)
            lw_convert(run->inputs[i].dtype, run->inputs[i].data, lw_value_count(value),
                       value->dtype, whole_address(&r, graph->inputs[i].value));
    }
    job->has_moved_gate = false;
    if (job->mask)
        choose_pixels(&r, job->mask);
    for (size_t i = 0; i < (job->mask ? plan->subgraph_count : 1); i++)
        run_subgraph(&r, job->mask ? &plan->subgraphs[i] : &plan->whole);
    for (size_t value = 0; value < graph->value_count; value++) {
        const lw_home *home = &plan->homes[value];
        if (!job->mask && home->gate != LW_NONE)
            memcpy(job->kept + home->gate, whole_address(&r, value), bytes_of(&r, value));
        if (home->kept != LW_NONE && home->port != LW_NONE)
            memcpy(run->outputs[home->port - graph->input_count], job->kept + home->kept,
                   bytes_of(&r, value));
    }
    lw_thread_pool_count_joint_work(executor->thread_pool,
                                    &(lw_chunked_job){.units = 1, .is_extra = !run->in_batch});
    lw_stretch(start, run->slowdown);
}
