/* The parts of the tuner that do not depend on timing. */
#include <math.h>
#include <string.h>

#include "leeway/leeway.h"
#include "runtime/tune/ranking.h"
#include "runtime/tune/tuner.h"
#include "tensor_ops/reference/reference.h"
#include "tests/support/support.h"

enum { IMAGES = 64, SIDE = 8, CHANNELS = 16, FILTERS = 5 };

/* A 3x3 layer whose odd input channels are multiples of its even ones. */
typedef struct redundant_layer {
    lw_operand input;
    lw_op op;
    float *output;
    lw_pool pool;
    lw_algebra algebra;
} redundant_layer;

static void make_redundant_layer(redundant_layer *l, lw_knobs knobs)
{
    const size_t values = IMAGES * SIDE * SIDE * CHANNELS;
    const lw_window window = {3, 1, 1, 1, 1, 0};
    float *input = random_floats(values, 0, 1);
    for (size_t i = 1; i < values; i += 2)
        input[i] = 0.5F * input[i - 1];
    *l = (redundant_layer){.input = {LW_F32, LW_SHAPE(IMAGES, SIDE, SIDE, CHANNELS), .data = input},
                           .output = test_alloc(IMAGES * SIDE * SIDE * FILTERS, sizeof(float))};
    l->op =
        (lw_op){.kind = LW_OP_CONV,
                .input_count = 1,
                .inputs = &l->input,
                .output.shape = LW_SHAPE(IMAGES, SIDE, SIDE, FILTERS),
                .knobs = knobs,
                .conv = {window, window, 1, random_floats(FILTERS * CHANNELS * 9, -1, 1),
                         random_floats(FILTERS, -1, 1), .filters = FILTERS, .channels = CHANNELS}};
    lw_op_evaluate(&l->op, (void *[]){l->output});
    const lw_isa *isa = NULL;
    assert_ok(lw_isa_choose(NULL, lw_cpu_features(), &isa, &last_error));
    assert_true(lw_algebra_start(&l->algebra, &l->pool, isa, &lw_serial_team));
}

/* Of the layer with these weights, against `l->output`. */
static double error_with(const redundant_layer *l, const lw_fit *fit)
{
    const size_t kept = (size_t)fit->shape.dims[1];
    float *weights = test_alloc(FILTERS * CHANNELS * 9, sizeof *weights);
    for (size_t i = 0; i < FILTERS * kept; i++) {
        const size_t channel = fit->channels ? (size_t)fit->channels[i % kept] : i % kept;
        memcpy(weights + (i / kept * CHANNELS + channel) * 9, fit->weights + i * 9,
               9 * sizeof(float));
    }
    lw_op op = l->op;
    op.conv.weights = weights;
    op.conv.bias = fit->bias;
    const size_t count = lw_shape_count(&op.output.shape);
    float *output = test_alloc(count, sizeof *output);
    lw_op_evaluate(&op, (void *[]){output});
    return relative_error(output, l->output, count);
}

static void redundant_channels_go_first_and_are_made_up_for(void **state)
{
    (void)state;
    redundant_layer l;
    make_redundant_layer(&l, (lw_knobs){0});
    const lw_pixel_sample sample = lw_sample_pixels(&l.op.output.shape, 1, CHANNELS * 9, 1);
    lw_design design;
    double scores[CHANNELS];
    assert_true(lw_design_build(&design, &l.pool, &l.algebra, &l.op, l.input.data, NULL, CHANNELS,
                                &sample));
    assert_true(lw_rank_channels(&l.algebra, &l.op, &design, scores));
    l.op.knobs.graph[LW_KNOB_KEEP] = 50;
    const int32_t *kept = lw_best_channels(&l.pool, &l.op, scores);
    for (int i = 0; i < CHANNELS / 2; i++)
        assert_int_equal(kept[i] / 2, i);

    const lw_fit_problem problem = {&l.algebra, &l.op, l.input.data, NULL, l.output, 1, .seed = 1};
    const lw_fit *own = lw_fit_of_channels(&l.pool, &l.op, kept, CHANNELS / 2);
    const lw_fit *fit = lw_fit_layer(&problem, own, NULL, &l.pool);
    assert_true(error_with(&l, own) > 0.2 && error_with(&l, fit) < 0.03);
    assert_ptr_equal(lw_fit_layer(&problem, own, fit, &l.pool), fit);
    const lw_fit *whole = lw_fit_of_channels(&l.pool, &l.op, NULL, CHANNELS);
    assert_true(error_with(&l, lw_fit_layer(&problem, whole, NULL, &l.pool)) < 1e-5);
    lw_pool_release(&l.pool);
    free_test_memory();
}

/* From other weights, a fit finds its way back only if it sees the layer as the kernels do. */
static void fits_allow_for_perforation_and_sampling(void **state)
{
    (void)state;
    static const lw_knobs knobs[] = {{.subsampling = LW_PERFORATE_ROWS, .rate = 2, .offset = 0},
                                     {.subsampling = LW_PERFORATE_COLUMNS, .rate = 4, .offset = 3},
                                     {.subsampling = LW_SAMPLE_FILTER, .rate = 2, .offset = 1},
                                     {.subsampling = LW_SAMPLE_FILTER, .rate = 3, .offset = 2}};
    for (size_t i = 0; i < LW_COUNT(knobs); i++) {
        redundant_layer l;
        make_redundant_layer(&l, knobs[i]);
        l.op.conv.weights = random_floats(FILTERS * CHANNELS * 9, -1, 1);
        const lw_fit_problem problem = {&l.algebra, &l.op, l.input.data, NULL,
                                        l.output,   1,     .seed = 1};
        const lw_fit *wrong = lw_fit_of_channels(&l.pool, &l.op, NULL, CHANNELS);
        const double error = error_with(&l, lw_fit_layer(&problem, wrong, NULL, &l.pool));
        if (!(error < 0.1 * error_with(&l, wrong)))
            fail_msg("case %zu: %g from %g", i, error, error_with(&l, wrong));
        lw_pool_release(&l.pool);
        free_test_memory();
    }
}

/* A layer on [1, side, side, channels], whose channels all follow one signal. */
static lw_op correlated_layer(lw_operand *input, int64_t side, size_t channels, size_t groups,
                              int64_t size)
{
    const size_t filters = 16;
    const size_t pixels = (size_t)(side * side);
    const lw_window window = {size, 1, 1, size / 2, size / 2, 0};
    float *values = random_floats(pixels * channels, 0, 1);
    for (size_t i = 0; i < pixels * channels; i++)
        values[i] = i % channels == 0 ? values[i] : values[i - i % channels] + 0.1F * values[i];
    *input = (lw_operand){LW_F32, LW_SHAPE(1, side, side, (int64_t)channels), .data = values};
    return (lw_op){
        .kind = LW_OP_CONV,
        .input_count = 1,
        .inputs = input,
        .output.shape = LW_SHAPE(1, side, side, (int64_t)filters),
        .conv = {window, window, groups,
                 random_floats(filters * channels / groups * (size_t)(size * size), -1, 1),
                 random_floats(filters, -1, 1), .filters = filters, .channels = channels / groups}};
}

static float *output_with(lw_op op, const lw_fit *fit)
{
    float *output = test_alloc(lw_shape_count(&op.output.shape), sizeof *output);
    op.conv.weights = fit->weights;
    op.conv.bias = fit->bias;
    lw_op_evaluate(&op, (void *[]){output});
    return output;
}

static lw_algebra serial_algebra(lw_pool *pool)
{
    const lw_isa *isa = NULL;
    lw_algebra algebra;
    assert_ok(lw_isa_choose(NULL, lw_cpu_features(), &isa, &last_error));
    assert_true(lw_algebra_start(&algebra, pool, isa, &lw_serial_team));
    return algebra;
}

static void grouped_depthwise_and_wide_layers_are_fitted(void **state)
{
    (void)state;
    static const struct {
        size_t channels, groups;
        int64_t size;
    } cases[] = {{16, 16, 3}, {24, 4, 3}, {2500, 1, 1}};
    for (size_t i = 0; i < LW_COUNT(cases); i++) {
        lw_pool pool = {0};
        const lw_algebra algebra = serial_algebra(&pool);
        lw_operand input;
        lw_op op = correlated_layer(&input, 24, cases[i].channels, cases[i].groups, cases[i].size);
        const size_t count = lw_shape_count(&op.output.shape);
        const float *target =
            output_with(op, lw_fit_of_channels(&pool, &op, NULL, op.conv.channels));
        op.conv.weights = random_floats(lw_conv_weight_count(&op), -1, 1);
        const lw_fit *wrong = lw_fit_of_channels(&pool, &op, NULL, op.conv.channels);
        const lw_fit_problem problem = {&algebra, &op, input.data, NULL, target, 1, .seed = 1};
        const double before = relative_error(output_with(op, wrong), target, count);
        const double after = relative_error(
            output_with(op, lw_fit_layer(&problem, wrong, NULL, &pool)), target, count);
        if (!(after < 0.2 * before))
            fail_msg("case %zu: %g from %g", i, after, before);
        lw_pool_release(&pool);
        free_test_memory();
    }
}

/* The weights as the backend has them once they are packed, if it keeps or rounds them to nearest.
 */
static lw_fit *as_packed(const lw_backend *backend, lw_op op, const lw_fit *fit, lw_pool *pool)
{
    lw_weights *packed = NULL;
    op.conv.weights = fit->weights;
    assert_ok(lw_backend_pack(backend, &op, backend->choose(backend, &op, 1), NULL, &packed,
                              &last_error));
    lw_fit *rounded = lw_fit_copy(pool, fit);
    for (size_t i = 0; i < lw_conv_weight_count(&op); i++) {
        const float step = packed->steps[i / lw_filter_size(&op)];
        ((float *)rounded->weights)[i] = rintf(fit->weights[i] / step) * step;
    }
    lw_weights_destroy(packed);
    return rounded;
}

static void weights_rounded_against_samples_err_less_and_survive_packing(void **state)
{
    (void)state;
    lw_pool pool = {0};
    const lw_algebra algebra = serial_algebra(&pool);
    const lw_isa *isa = NULL;
    assert_ok(lw_isa_choose(NULL, lw_cpu_features(), &isa, &last_error));
    const lw_cpu_backend cpu = lw_cpu_backend_for(isa);
    lw_operand input;
    lw_op op = correlated_layer(&input, 40, 96, 1, 1);
    const size_t count = lw_shape_count(&op.output.shape);
    const lw_fit *own = lw_fit_of_channels(&pool, &op, NULL, op.conv.channels);
    const float *target = output_with(op, own);
    const lw_op exact = op;
    op.knobs.precision = LW_INT8;
    const lw_fit_problem problem = {&algebra, &op, input.data, .units = 1,
                                    .rounder = {&cpu.base, 1}};
    const lw_fit *fit = lw_fit_layer(&problem, own, NULL, &pool);
    assert_true(relative_error(as_packed(&cpu.base, op, fit, &pool)->weights, fit->weights,
                               lw_conv_weight_count(&op)) < 1e-5);
    assert_true(relative_error(output_with(exact, fit), target, count) <
                0.5 * relative_error(output_with(exact, as_packed(&cpu.base, op, own, &pool)),
                                     target, count));
    lw_pool_release(&pool);
    free_test_memory();
}

static bool always(void *context)
{
    (void)context;
    return true;
}

static double distortion_of(lw_tuning_session *tuning, const lw_recipe *recipe, lw_unit_range range)
{
    lw_variant_plan variant;
    assert_ok(lw_variant_plan_build(tuning, recipe, &variant, &last_error));
    const double distortion = lw_tuning_evaluate(tuning, &variant, range).distortion;
    lw_variant_plan_release(&variant);
    return distortion;
}

static void refitting_a_network_helps_on_other_samples(void **state)
{
    (void)state;
    const lw_unit_range fitting = {0, 24};
    const lw_unit_range other = {24, 24};
    lw_model *model = NULL;
    lw_dataset *images = NULL;
    lw_tensor samples;
    assert_ok(lw_model_load(SOURCE_DIR "/examples/fashion/model.onnx", NULL, &model, &last_error));
    assert_ok(
        lw_dataset_open(SOURCE_DIR "/examples/fashion/images.idx.gz", NULL, &images, &last_error));
    assert_ok(lw_dataset_read(images, 0, 48, &samples, &last_error));
    samples.shape = LW_SHAPE(48, 1, 28, 28);

    lw_tuning_session tuning;
    lw_recipe recipe;
    lw_refitter refitter;
    lw_tune_options options = LW_TUNE_OPTIONS_INIT;
    options.measure = "top1";
    assert_ok(lw_tuning_open(&tuning, model, &samples, 1, &options, &last_error));
    assert_true(lw_recipe_create(&recipe, &tuning.pool, tuning.network));
    assert_ok(lw_variant_plan_build(&tuning, &recipe, &tuning.baseline, &last_error));
    lw_tuning_record(&tuning, other);
    assert_ok(lw_tuning_calibrate(&tuning, other, other.count, &last_error));
    assert_true(distortion_of(&tuning, &recipe, other) == 0);

    lw_op second = lw_layer_node(&tuning.network->graph, 1)->op;
    assert_ok(lw_load_weights(&second, &tuning.pool, &last_error));
    recipe.layers[1].knobs.graph[LW_KNOB_KEEP] = 50;
    second.knobs = recipe.layers[1].knobs;
    recipe.layers[1].fit =
        lw_fit_of_channels(&tuning.pool, &second, lw_heaviest_channels(&tuning.pool, &second),
                           second.conv.channels / 2);
    recipe.layers[2].knobs = (lw_knobs){.subsampling = LW_SAMPLE_FILTER, .rate = 2};
    const double before = distortion_of(&tuning, &recipe, other);
    assert_ok(lw_refitter_start(&refitter, &tuning, fitting, always, NULL, &last_error));
    assert_ok(lw_refit(&refitter, &recipe, NULL, &tuning.pool, &last_error));
    assert_null(recipe.layers[0].fit);
    assert_true(distortion_of(&tuning, &recipe, other) < before / 4);

    lw_refitter_release(&refitter);
    lw_tuning_close(&tuning);
    lw_dataset_close(images);
    lw_model_destroy(model);
}

enum { CLASSES = 10 };

static float random_normal(void)
{
    return (float)(sqrt(-2 * log(1 - random_share())) * cos(2 * M_PI * random_share()));
}

/* A simulated classifier, and a config that adds noise to its logits. */
typedef struct simulation {
    float confidence; /* how much larger its logits are than the true ones */
    float noise;
    bool has_labels;
} simulation;

/* Gives the sample's label, which follows the softmax of the true logits. */
static uint32_t simulate(simulation s, float *exact, float *ours)
{
    float lots[CLASSES];
    for (size_t c = 0; c < CLASSES; c++) {
        const float logit = 4 * random_normal();
        exact[c] = s.confidence * logit;
        ours[c] = s.confidence * (logit + s.noise * random_normal());
        lots[c] = logit - logf(-logf((float)random_share()));
    }
    return (uint32_t)lw_argmax(s.has_labels ? lots : exact, CLASSES, 1);
}

static double true_loss(simulation s)
{
    const int samples = 100000;
    double lost = 0;
    for (int i = 0; i < samples; i++) {
        float scores[2][CLASSES];
        const uint32_t label = simulate(s, scores[0], scores[1]);
        lost += (lw_argmax(scores[0], CLASSES, 1) == label) -
                (lw_argmax(scores[1], CLASSES, 1) == label);
    }
    return 100 * lost / samples;
}

static lw_evaluation evaluate_simulation(simulation s, const lw_network *network)
{
    enum { SAMPLES = 200 };
    lw_pool pool = {0};
    float exact[SAMPLES][CLASSES];
    float ours[SAMPLES][CLASSES];
    uint32_t labels[SAMPLES];
    size_t order[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        labels[i] = simulate(s, exact[i], ours[i]);
        order[i] = i;
    }
    const lw_samples samples = {.granule = 1, .units = SAMPLES, .given = SAMPLES, .order = order};
    const lw_tune_options options = {
        .labels = s.has_labels ? &(lw_tensor){LW_U32, LW_SHAPE(SAMPLES), labels} : NULL,
        .measure = "top1"};
    const lw_unit_range all = {0, SAMPLES};
    lw_evaluator evaluator;
    assert_ok(lw_evaluator_start(&evaluator,
                                 (lw_measure_setup){&pool, network, &samples, .options = &options},
                                 &last_error));
    memcpy(evaluator.setup.outputs->baseline, exact, sizeof exact);
    assert_ok(lw_evaluator_calibrate(&evaluator, all, &(lw_error){""}, &last_error));
    lw_evaluator_add(&evaluator, (float *[]){*ours}, all);
    const lw_evaluation evaluation = lw_evaluator_finish(&evaluator);
    lw_pool_release(&pool);
    return evaluation;
}

static void upper_ends_cover_the_true_loss(void **state)
{
    (void)state;
    enum { EXPERIMENTS = 200 };
    static const simulation cases[] = {
        {1, 0.3F, false}, {1, 0.5F, true}, {4, 1, true}, {0.25F, 2, true}};
    lw_model *model = NULL;
    lw_network network = {0};
    assert_ok(lw_model_load(SOURCE_DIR "/examples/fashion/model.onnx", NULL, &model, &last_error));
    assert_ok(
        lw_network_compile(&network, model, &(lw_session_options){.batch = 1}, NULL, &last_error));
    for (size_t i = 0; i < LW_COUNT(cases); i++) {
        const double truth = true_loss(cases[i]);
        int covered = 0;
        double mean = 0;
        double high = 0;
        for (int experiment = 0; experiment < EXPERIMENTS; experiment++) {
            const lw_evaluation e = evaluate_simulation(cases[i], &network);
            assert_true(0 <= e.low && e.low <= e.loss && e.loss <= e.high);
            covered += truth <= e.high;
            mean += e.loss / EXPERIMENTS;
            high += e.high / EXPERIMENTS;
        }
        if (covered < 0.92 * EXPERIMENTS || fabs(mean - truth) > 0.1 + 0.25 * truth ||
            high > truth + 2 * sqrt(truth) + 0.5)
            fail_msg("case %zu: %d cover %g, with a mean of %g up to %g", i, covered, truth, mean,
                     high);
    }
    lw_network_release(&network);
    lw_model_destroy(model);
}

static void paths_take_the_cheapest_step_and_refund_skipped_layers(void **state)
{
    (void)state;
    lw_option options[] = {
        {1,
         false,
         {.knobs.graph[LW_KNOB_SKIP] = 1},
         5,
         (lw_effect[]){{0, 0, true}, {1, 0, true}},
         2},
        {0, true, {.knobs.precision = LW_INT8}, 0.5, NULL, 0},
        {1,
         false,
         {.knobs.graph[LW_KNOB_KEEP] = 50},
         1,
         (lw_effect[]){{0, 0.5, false}, {1, 0.5, false}},
         2},
    };
    lw_size_option size = {
        .times = {[LW_FP32] = (double[]){0.4, 0.4, 0.2}, [LW_INT8] = (double[]){0.1, 0.4, 0.2}}};
    const lw_tuner tuner = {.tuning.network = &(lw_network){.layers = 2},
                            .options = options,
                            .option_count = 3,
                            .sizes = &size};
    static const double expected[][2] = {{1, 0}, {0.7, 0.5}, {0.45, 1.5}, {0.2, 5}};
    lw_pool pool = {0};
    lw_path path;
    assert_ok(lw_predict_path(&tuner, 0, &pool, &path, &last_error));
    assert_int_equal(path.count, LW_COUNT(expected));
    for (size_t i = 0; i < path.count; i++)
        assert_true(fabs(path.steps[i].time - expected[i][0]) +
                        fabs(path.steps[i].distortion - expected[i][1]) <
                    1e-9);
    lw_recipe recipe = {.layers = test_alloc(2, sizeof(lw_layer_setting))};
    assert_ok(lw_path_recipe(&tuner, &path, 3, &recipe, &last_error));
    assert_true(recipe.layers[0].knobs.precision == LW_FP32 &&
                recipe.layers[1].knobs.graph[LW_KNOB_SKIP]);
    lw_pool_release(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(redundant_channels_go_first_and_are_made_up_for),
        cmocka_unit_test(fits_allow_for_perforation_and_sampling),
        cmocka_unit_test(refitting_a_network_helps_on_other_samples),
        cmocka_unit_test(grouped_depthwise_and_wide_layers_are_fitted),
        cmocka_unit_test(weights_rounded_against_samples_err_less_and_survive_packing),
        cmocka_unit_test(upper_ends_cover_the_true_loss),
        cmocka_unit_test(paths_take_the_cheapest_step_and_refund_skipped_layers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
