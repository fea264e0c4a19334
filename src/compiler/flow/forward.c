/* Forward mode: each statement that varies is followed by one for its tangent. */
#include "compiler/flow/flow.h"

typedef struct {
    Flow *flow;
    FlowActivity activity;
    Statement **tangents; /* By the id of the old statement. NULL is zero. */
    uint32_t *cells, *regions;
} FlowForward;

static Statement *tangent_or_zero(const FlowForward *pass, const Statement *old) {
    Statement *tangent = pass->tangents[old->id];
    return tangent ? tangent : flow_integer(pass->flow, old->type, 0);
}

static Statement *tangent_of_pure(const FlowForward *pass, const Statement *old, Statement *value,
                                  Statement *const args[3]) {
    Flow *flow = pass->flow;
    Statement *sum = NULL;
    for (int i = 0; i < 3; i++) {
        Statement *seed = old->args[i] ? pass->tangents[old->args[i]->id] : NULL,
                  *term = seed ? flow_slope(flow, old, i, seed, value, args) : NULL;
        if (term) sum = sum ? flow_binary(flow, DO_ADD, sum, term) : term;
    }
    return sum ? flow_cast(flow, DO_CONVERT, old->type, sum) : NULL;
}

static Statement *differentiate(void *context, Statement *old) {
    const FlowForward *pass = context;
    Flow *flow = pass->flow;
    Statement like = flow_translate(flow, old), *value = flow_add(flow, like),
              **tangent = &pass->tangents[old->id];
    if (old->action == DO_SET) {
        if (pass->activity.cells[old->subject])
            flow_set(flow, pass->cells[old->subject], tangent_or_zero(pass, old->args[0]));
    } else if (old->action == DO_STORE || old->action == DO_ATOMIC) {
        /* An integer that is stored over a real ends that real's derivative too. */
        if (!flow->regions.items[old->subject].varies ||
            (old->action == DO_ATOMIC && !pass->tangents[old->args[1]->id]))
            return value;
        like.subject = pass->regions[old->subject];
        like.args[1] = tangent_or_zero(pass, old->args[1]);
        flow_add(flow, like);
    } else if (!pass->activity.values[old->id]) {
        return value;
    } else if (flow_is_pure(old->action)) {
        *tangent = tangent_of_pure(pass, old, value, like.args);
    } else {
        if (old->action == DO_GET) like.subject = pass->cells[old->subject];
        if (old->action == DO_LOAD) like.subject = pass->regions[old->subject];
        if (flow_is_wait(old->action)) like.args[1] = tangent_or_zero(pass, old->args[1]);
        *tangent = flow_add(flow, like);
    }
    return value;
}

void flow_forward(Flow *flow) {
    size_t cells = flow->cells.count;
    FlowForward pass = {flow, flow_find_activity(flow), NEW(flow->arena, Statement *, flow->count),
                        .cells = NEW(flow->arena, uint32_t, cells)};
    pass.regions = flow_add_shadows(flow, PLANE_TANGENT);
    for (size_t i = 0; i < cells; i++)
        if (pass.activity.cells[i]) pass.cells[i] = flow_cell(flow, flow->cells.items[i]);
    flow_rewrite(flow, flow_restart(flow), differentiate, &pass);
    flow_simplify(flow, false);
    flow_prune(flow);
}
