/* Starting and stopping the runtime and its controller. */
#include "runtime/hpvm/control.h"

#include <float.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

hpvm_control hpvm_controller;

static void release(void)
{
    hpvm_control *c = &hpvm_controller;
    hpvm_synchronize();
    lw_control_close(&c->loop);
    lw_config_destroy(c->file);
    free(c->path);
    memset(c, 0, sizeof *c);
    hpvm.batch_start = 0;
}

static void print_notice(void *context, const char *message)
{
    (void)context;
    hpvm_notice("%s", message);
}

static lw_policy read_policy(bool has_deadline, bool has_budget)
{
    const char *name = lw_environment("LEEWAY_POLICY");
    lw_policy policy = has_budget     ? LW_POLICY_ENERGY
                       : has_deadline ? LW_POLICY_DEADLINE
                                      : LW_POLICY_BASE;
    if (name)
        hpvm_check(lw_policy_named(name, &policy, &hpvm_error));
    if (policy == LW_POLICY_DEADLINE && !has_deadline)
        hpvm_fail("the deadline policy needs LEEWAY_DEADLINE");
    if (policy == LW_POLICY_ENERGY && !has_budget)
        hpvm_fail("the energy policy needs LEEWAY_ENERGY_BUDGET");
    if (policy == LW_POLICY_REFINE)
        hpvm_fail("the refine policy runs samples again, which a linked program cannot");
    return policy;
}

static void init_loop_from_environment(hpvm_control *c)
{
    lw_goals *goals = &c->loop.goals;
    lw_deadline deadline = {0};
    double max_loss = DBL_MAX;
    hpvm_check(lw_parse_deadline(lw_environment("LEEWAY_DEADLINE"), &deadline, &hpvm_error));
    hpvm_check(lw_parse_max_loss(lw_environment("LEEWAY_MAX_LOSS"), &max_loss, &hpvm_error));
    hpvm_check(lw_control_init(&c->loop, c->file, max_loss, hpvm_seed(), &hpvm_error));
    hpvm_check(
        lw_parse_energy(lw_environment("LEEWAY_ENERGY_BUDGET"), &goals->budget_mj, &hpvm_error));
    *(deadline.is_relative ? &c->deadline_factor : &goals->deadline_ms) = deadline.value;
    c->default_policy = read_policy(deadline.value > 0, goals->budget_mj > 0);
    c->may_switch = c->default_policy != LW_POLICY_BASE;
    c->loop.notices.receiver = print_notice;
    c->loop.decides_ahead = true;
    c->loop.round = 1; /* the policy sees a whole batch as one unit */
}

/* A linked program makes its own calls on its own weights, so its graph cannot change. */
static lw_status refuse_graph_knobs(const lw_config_file *file, lw_error *err)
{
    for (const lw_config *config = file->configs; config < file->configs + file->count; config++) {
        const char *const names[] = {"sibling", "input-size", "reuse"};
        const size_t lines[] = {config->sibling.line, config->input_line, config->reuse_line};
        const char *knob = NULL;
        size_t line = 0;
        for (size_t i = 0; !line && i < sizeof lines / sizeof *lines; i++)
            knob = (line = lines[i]) ? names[i] : NULL;
        for (size_t i = 0; !knob && i < config->op_count; i++) {
            knob = lw_graph_knob_name(&config->ops[i].knobs);
            line = config->ops[i].line;
        }
        if (knob)
            return lw_fail(err, LW_UNSUPPORTED,
                           "%s:%zu: '%s' changes the network, which a linked program cannot do; "
                           "tune with '--knobs hpvm,integers'",
                           file->path, line, knob);
    }
    return LW_OK;
}

void llvm_hpvm_initializeRuntimeController(const char *config_path)
{
    hpvm.call = __func__;
    if (!config_path)
        hpvm_fail("the path is NULL");
    hpvm_control *c = &hpvm_controller;
    char *path = hpvm_need(strdup(config_path)); /* before release(), which may free the original */
    release();
    c->path = path;
    hpvm.generation++;
    c->file_status = lw_config_load(path, &c->file, &c->file_error);
    if (c->file)
        c->file_status = refuse_graph_knobs(c->file, &c->file_error);
    init_loop_from_environment(c);
    hpvm_start();
    const bool on_gpu = hpvm.has_gpu && (!c->file || lw_has_gpu_lines(c->file));
    const lw_gpus_in_use gpus = {on_gpu, {on_gpu ? hpvm.stream->gpu->bus_id : NULL}};
    hpvm_check(lw_control_open(&c->loop, lw_environment("LEEWAY_CLOCK"), gpus, &hpvm_error));
    hpvm_check(lw_profile_open(&c->loop.profile, &hpvm_error));
    char whole_path[PATH_MAX];
    hpvm_report_to_sweep(&(lw_sweep_report){0}, realpath(path, whole_path) ? whole_path : path);
    c->loop.set_clock_ms = 0; /* start-up is not part of the first batch */
    if (c->loop.goals.budget_mj > 0)
        hpvm_check(lw_require_power(&c->loop.sensors, &hpvm_error));
    hpvm_start_batch();
}

const lw_config_file *hpvm_config_file(void)
{
    if (hpvm_controller.file_status != LW_OK)
        hpvm_fail("%s", hpvm_controller.file_error.message);
    return hpvm_controller.file;
}

void llvm_hpvm_clearRuntimeController(void)
{
    hpvm.call = __func__;
    hpvm_control *c = &hpvm_controller;
    const char *path = lw_environment("LEEWAY_PROFILE");
    hpvm_synchronize();
    if (c->loop.profile.iterations > 0)
        hpvm_check(
            lw_profile_write(&c->loop.profile, path ? path : "profile_info.txt", &hpvm_error));
    const lw_statistics *totals = &c->loop.totals.sums;
    if (totals->with_deadline > 0)
        hpvm_notice("%zu of %zu batches missed the deadline of %.3f ms%s", (size_t)totals->missed,
                    (size_t)totals->with_deadline, c->loop.goals.deadline_ms,
                    c->loop.report.simulated ? " (simulated clock)" : "");
    release();
}

void llvm_hpvm_initTensorRt(int gpu)
{
    hpvm.wanted_gpu = gpu;
    if (hpvm_controller.cleaned_up && hpvm_controller.path)
        llvm_hpvm_initializeRuntimeController(hpvm_controller.path);
    else if (hpvm_controller.cleaned_up)
        release();
}

void llvm_hpvm_initApproxhpvmRt(int gpu)
{
    llvm_hpvm_initTensorRt(gpu);
}

/* Writes no file: between this and the next init, HPVM's tuner reads and rewrites them. */
void llvm_hpvm_cleanupApproxhpvmRt(void)
{
    hpvm_controller.cleaned_up = true;
    hpvm_stop();
}

void llvm_hpvm_cleanupTensorRt(void)
{
    llvm_hpvm_cleanupApproxhpvmRt();
    dumpAccuracyNorms();
}

__attribute__((destructor)) static void warn_of_unused_settings(void)
{
    const bool asked = lw_environment("LEEWAY_POLICY") || lw_environment("LEEWAY_DEADLINE");
    if (asked && !hpvm_hook_was_called && *hpvm.call)
        hpvm_notice("LEEWAY_POLICY and LEEWAY_DEADLINE had no effect: the program never called "
                    "llvm_hpvm_invokeRtControl with a config file");
}

const char *leeway_currentConfig(void)
{
    hpvm.call = __func__;
    const lw_config_file *file = hpvm_config_file();
    return file ? file->configs[hpvm_controller.loop.goals.config].point.name : NULL;
}

int leeway_setConfig(const char *name)
{
    hpvm.call = __func__;
    const lw_config_file *file = hpvm_config_file();
    const lw_config *config = file && name ? lw_config_find(file, name) : NULL;
    if (config)
        hpvm_controller.loop.goals.config = config->point.index;
    return config != NULL;
}

const char *leeway_stepConfig(int steps)
{
    hpvm.call = __func__;
    if (hpvm_config_file())
        hpvm_controller.loop.goals.config = lw_hpvm_policy_step(
            &hpvm_controller.loop.hpvm_policy, hpvm_controller.loop.goals.config, steps);
    return leeway_currentConfig();
}
