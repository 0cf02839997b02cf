/*
 * Runs a model over a file of samples, and keeps each batch within 20% of the exact model's time.
 *
 *     on_time MODEL.onnx CONFIGS.txt SAMPLES.npy
 */
#include <stdio.h>

#include <leeway/leeway.h>

enum { BATCH = 50 };

static lw_status run_batches(lw_session *session, lw_dataset *samples, lw_error *err)
{
    double baseline_ms = 0;
    lw_status status = lw_session_time_baseline(session, &baseline_ms, err);
    if (status == LW_OK)
        status = lw_session_set_deadline(session, 1.2 * baseline_ms, err);

    const size_t total = (size_t)lw_dataset_describe(samples)->shape.dims[0];
    for (size_t first = 0; status == LW_OK && first < total; first += BATCH) {
        lw_tensor batch;
        status = lw_dataset_read(samples, first, total - first < BATCH ? total - first : BATCH,
                                 &batch, err);
        if (status == LW_OK)
            status = lw_session_run(session, &batch, 1, err);
        if (status != LW_OK)
            break;
        const float *scores = lw_session_output(session, 0)->data;
        const lw_report *report = lw_session_report(session);
        printf("batch %zu: %.2f of %.2f ms, %zu of %zu samples exact, first score %.3f\n",
               report->batch, report->ms, report->deadline_ms, report->config_samples[0],
               report->samples, scores[0]);
    }
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: on_time MODEL.onnx CONFIGS.txt SAMPLES.npy\n", stderr);
        return 2;
    }
    lw_error err;
    lw_model *model = NULL;
    lw_config_file *configs = NULL;
    lw_dataset *samples = NULL;
    lw_session *session = NULL;

    lw_status status = lw_model_load(argv[1], NULL, &model, &err);
    if (status == LW_OK)
        status = lw_config_load(argv[2], &configs, &err);
    if (status == LW_OK)
        status = lw_dataset_open(argv[3], NULL, &samples, &err);
    if (status == LW_OK) {
        lw_session_options options = LW_SESSION_OPTIONS_INIT;
        options.batch = BATCH;
        options.configs = configs;
        status = lw_session_create(model, &options, &session, &err);
    }
    if (status == LW_OK)
        status = run_batches(session, samples, &err);
    if (status != LW_OK)
        fprintf(stderr, "%s\n", err.message);

    lw_session_destroy(session);
    lw_dataset_close(samples);
    lw_config_destroy(configs);
    lw_model_destroy(model);
    return status != LW_OK;
}
