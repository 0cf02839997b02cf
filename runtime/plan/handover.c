/*
 * Handing a unit over from one plan to another. Both lay out the same arena in their own way, and
 * may store a value in different forms, so the values go by way of a buffer.
 */
#include <assert.h>
#include <string.h>

#include "runtime/plan/pass.h"

/* An output that has been written already stays where it is, in the caller's memory. */
static void copy_values(const lw_pass *pass, const lw_cut *cut, bool leaves_plan)
{
    const lw_plan *plan = cut->plan;
    char *room = pass->space->handover.data;
    assert(plan == pass->run->plan && cut->bytes <= pass->space->handover.bytes);
    for (size_t i = 0; i < cut->value_count; i++) {
        const lw_value *value = &plan->graph.values[cut->values[i]];
        const lw_operand operand = lw_operand_of(value);
        if (plan->places[cut->values[i]].port != LW_NONE)
            continue;
        void *own = lw_pass_address(pass, cut->values[i], 0);
        const void *from = leaves_plan ? own : room;
        void *to = leaves_plan ? room : own;
        if (value->quantisation)
            plan->backend->reformat(plan->backend, &operand, leaves_plan, from, to);
        else
            memcpy(to, from, lw_value_bytes(value));
        room += lw_handover_bytes(value);
    }
}

static void take_over(const lw_pass *pass)
{
    const lw_plan_part *part = &pass->run->part;
    lw_run head_run = *pass->run;
    lw_pass head = *pass;
    assert(pass->units == 1 && lw_cuts_agree(part->from, part->start));
    head_run.plan = part->from->plan;
    head_run.part = (lw_plan_part){.end = part->from};
    head.run = &head_run;
    if (part->runs_head) {
        lw_pass_start(&head);
        lw_pass_all_steps(&head);
    }
    copy_values(&head, part->from, true);
    lw_pass_start(pass);
    copy_values(pass, part->start, false);
}

void lw_pass_run_part(const lw_pass *pass)
{
    if (pass->run->part.from)
        take_over(pass);
    else if (!pass->run->part.start)
        lw_pass_start(pass);
    lw_pass_all_steps(pass);
}
