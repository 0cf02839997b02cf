/* Saving the deadline policy's timings, and starting a later session from them. */
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "controller/policy/timings_file.h"
#include "runtime/onnx/model.h"
#include "runtime/session/session.h"

static lw_timed_setting setting_of(const lw_session *session, uint32_t checksum)
{
    const lw_config_file *file = session->options.configs;
    const lw_graph *graph = &session->first.network.graph;
    size_t values = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        values += lw_shape_count(&graph->inputs[i].shape);
    lw_timed_setting s = {.names = {"model", "configs", "batch", "threads", "kernels", "clock"}};
    const size_t size = sizeof *s.values;
    snprintf(s.values[0], size, "%08x-%zu", checksum, values);
    snprintf(s.values[1], size, "%08lx",
             file ? crc32(0, (const Bytef *)file->source, (uInt)strlen(file->source)) : 0);
    if (session->control.unmeasured_config)
        snprintf(s.values[1], size, "%s", session->control.unmeasured_config);
    snprintf(s.values[2], size, "%zu", session->first.network.batch);
    snprintf(s.values[3], size, "%d", session->info.threads);
    snprintf(s.values[4], size, "%s", session->info.kernels);
    snprintf(s.values[5], size, "%s",
             session->control.sensors.trace.highest_hz > 0 ? "simulated" : "real");
    return s;
}

lw_status lw_session_save_timings(lw_session *session, const char *path, lw_error *err)
{
    uint32_t checksum = 0;
    LW_TRY(lw_model_checksum(session->model, &checksum, err));
    LW_TRY(lw_session_enter(session, err));
    const lw_timed_setting setting = setting_of(session, checksum);
    return lw_session_leave(
        session,
        session->control.deadline_policy
            ? lw_timings_write(path, &setting, session->control.deadline_policy, err)
            : lw_fail(err, LW_INVALID,
                      "%s: nothing has been timed, since the session has had no deadline", path));
}

lw_status lw_session_load_timings(lw_session *session, const char *path, lw_error *err)
{
    if (session->options.cluster)
        return lw_fail(err, LW_UNSUPPORTED, "%s: ranks cannot share one file of timings", path);
    uint32_t checksum = 0;
    LW_TRY(lw_model_checksum(session->model, &checksum, err));
    LW_TRY(lw_session_enter(session, err));
    const lw_timed_setting setting = setting_of(session, checksum);
    lw_pool pool = {0};
    lw_forecast saved;
    lw_status status = lw_timings_read(path, &setting, session->config_count, &pool, &saved, err);
    if (status == LW_OK)
        status = lw_session_calibrate(session, &session->control.goals, &saved, err);
    lw_pool_release(&pool);
    return lw_session_leave(session, status);
}
