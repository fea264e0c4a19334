/* Describing a potential's arrays in its plan, and giving its further inputs and outputs places in them. */
#include "compiler/compile.h"

/* The inputs share the first free array, and the outputs these two. */
enum { OUTPUTS_BY_ATOM = ARRAY_FIRST_FREE + 1, OUTPUTS_BY_SYSTEM };

/* The column at which a value is written, which is chosen when it is first met. */
static uint32_t column_of(const Target *target, Graph *graph, Ports *ports, Value value, const PlanPort *port,
                          uint32_t *stride) {
    for (size_t i = ports->outputs.count; i-- > 0;)
        if (ports->outputs.items[i].value.id == value.id && ports->outputs.items[i].domain == port->domain)
            return ports->outputs.items[i].place.column;
    uint32_t width = ir_width(graph, value), column = width > 1 ? target_pad(target, *stride) : *stride;
    PUSH(graph->arena, ports->outputs,
         (ScheduledOutput){value, port->domain, .place = {port->array, 0, column, 1}});
    *stride = column + (width > 1 ? target_pad(target, width) : 1);
    return column;
}

/* An output's values are written whole, in any order. Its terms say where each of its numbers is found among
 * them. */
Ports compile_ports(const Target *target, const Imported *imported) {
    Graph *graph = imported->potential.graph;
    Ports ports = {0};
    uint32_t strides[DOMAIN_FIRST_FREE] = {0};
    for (size_t i = 0; i < imported->ports.count; i++) {
        PlanPort port = imported->ports.items[i].port;
        const Entry *entries = imported->ports.items[i].entries;
        port.first_term = (uint32_t)ports.terms.count;
        if (entries)
            port.array = port.kind == PORT_INPUT       ? ARRAY_FIRST_FREE
                         : port.domain == DOMAIN_ATOMS ? OUTPUTS_BY_ATOM
                                                       : OUTPUTS_BY_SYSTEM;
        for (const Entry *entry = entries; entries && entry < entries + port.width; entry++) {
            PlanTerm term = {entry->coefficient, -1};
            if (port.kind == PORT_INPUT)
                term.column = ir_input_of(graph, entry->value)->column;
            else if (entry->value.id)
                term.column = column_of(target, graph, &ports, entry->value, &port, &strides[port.domain]) +
                              entry->lane;
            PUSH(graph->arena, ports.terms, term);
        }
        PUSH(graph->arena, ports.ports, port);
    }
    for (ScheduledOutput *output = ports.outputs.items; output < ports.outputs.items + ports.outputs.count;
         output++)
        output->place.stride = strides[output->domain] > target->lanes
                                   ? target_pad(target, strides[output->domain])
                                   : strides[output->domain];
    return ports;
}

void compile_describe_lists(Plan *head, bool has_tables, uint32_t weights) {
    PlanArray *arrays = head->arrays;
    uint32_t listed = plan_listed_domain(head);
    bool prunes = head->pruning, triplets = arrays[ARRAY_FIRST].use || arrays[ARRAY_SECOND].use,
         scores = arrays[ARRAY_QUERIES].use || arrays[ARRAY_KEYS].use;
    /* A list is filled as a whole, even if the model reads only a part of it. */
    const struct {
        bool needed;
        int array;
        PlanArray description;
    } filled[] = {
        {true, ARRAY_SPECIES, {USE_KEY, DOMAIN_ATOMS, DOMAIN_ELEMENTS, 1, false}},
        {true, ARRAY_SYSTEMS, {USE_GENERAL, DOMAIN_ATOMS, DOMAIN_SYSTEMS, 1, false}},
        {true, ARRAY_OWNED, {USE_READ, DOMAIN_ATOMS, 0, 1, false}},
        {true, ARRAY_ENERGIES, {USE_WRITE, DOMAIN_ATOMS, 0, 1, false}},
        {true, ARRAY_NEIGHBORS, {USE_GENERAL, DOMAIN_PAIRS, DOMAIN_ATOMS, 1, false}},
        {true, ARRAY_VECTORS, {USE_READ, DOMAIN_PAIRS, 0, 3, false}},
        {true, ARRAY_GRADIENTS, {USE_WRITE, DOMAIN_PAIRS, 0, 3, false}},
        {head->hessians, ARRAY_TANGENTS, {USE_READ, DOMAIN_PAIRS, 0, 3, true}},
        {head->hessians, ARRAY_CURVATURES, {USE_WRITE, DOMAIN_PAIRS, 0, 3, true}},
        {plan_has_coulomb(head), ARRAY_POTENTIALS, {USE_READ, DOMAIN_ATOMS, 0, 1, false}},
        {plan_has_coulomb(head) && head->hessians,
         ARRAY_POTENTIAL_TANGENTS,
         {USE_READ, DOMAIN_ATOMS, 0, 1, true}},
        {prunes, ARRAY_KEPT, {USE_LOCAL, DOMAIN_KEPT, DOMAIN_PAIRS, 1, false}},
        {prunes, ARRAY_KEPT_CENTERS, {USE_SORTED, DOMAIN_KEPT, DOMAIN_ATOMS, 1, false}},
        {prunes, ARRAY_KEPT_OFFSETS, {USE_OFFSETS, DOMAIN_ATOMS, 0, 1, false}},
        {prunes, ARRAY_KEPT_NEIGHBORS, {USE_GENERAL, DOMAIN_KEPT, DOMAIN_ATOMS, 1, false}},
        {triplets, ARRAY_FIRST, {USE_SORTED, DOMAIN_TRIPLETS, listed, 1, false}},
        {triplets, ARRAY_FIRST_OFFSETS, {USE_OFFSETS, listed, 0, 1, false}},
        {triplets, ARRAY_SECOND, {USE_LOCAL, DOMAIN_TRIPLETS, listed, 1, false}},
        {triplets, ARRAY_TRIPLET_STARTS, {USE_OFFSETS, DOMAIN_ATOMS, 0, 1, false}},
        {scores, ARRAY_QUERIES, {USE_SORTED, DOMAIN_SCORES, listed, 1, false}},
        {scores, ARRAY_QUERY_OFFSETS, {USE_OFFSETS, listed, 0, 1, false}},
        {scores, ARRAY_KEYS, {USE_LOCAL, DOMAIN_SCORES, listed, 1, false}},
        {scores, ARRAY_SCORE_STARTS, {USE_OFFSETS, DOMAIN_ATOMS, 0, 1, false}},
        /* Any pair may turn out to need an exact sample. */
        {has_tables, ARRAY_SPLINE_ROWS, {USE_KEY, DOMAIN_PAIRS, 0, 1, false}},
        {has_tables, ARRAY_SAMPLES, {USE_READ, DOMAIN_PAIRS, 0, 1, false}},
        {has_tables, ARRAY_SAMPLE_CENTERS, {USE_KEY, DOMAIN_PAIRS, 0, 1, false}},
        {has_tables, ARRAY_SAMPLE_NEIGHBORS, {USE_KEY, DOMAIN_PAIRS, 0, 1, false}},
        {weights > 0, ARRAY_SPLINE_WEIGHTS, {USE_READ, DOMAIN_PAIRS, 0, weights, false}},
        {head->couple_reals > 0, ARRAY_COUPLES, {USE_KEY, DOMAIN_PAIRS, 0, 1, false}},
    };
    for (size_t i = 0; i < COUNT_OF(filled); i++)
        if (filled[i].needed) arrays[filled[i].array] = filled[i].description;
}
