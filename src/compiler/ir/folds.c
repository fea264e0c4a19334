/* Recording the folds of learned numbers. */
#include "base/intern.h"
#include "compiler/ir/ir.h"

enum { MOST_SLOTS = 1 << 27 };

static uint32_t next_slot(const Folds *folds, size_t count) {
    size_t slot = folds->weight_count + folds->steps.count;
    if (slot + count > MOST_SLOTS)
        trap_raise(arena_trap(folds->arena), GRADYN_BAD_MODEL,
                   "its weights fold into more than %d numbers; train fewer of them, or for fewer elements",
                   MOST_SLOTS);
    return (uint32_t)slot;
}

/* An entry holds a step's number plus one, or 0. Returns the step's entry, or the free one where it belongs.
 */
static uint32_t *probe(const Folds *folds, const PlanFold *step) {
    size_t mask = folds->table_size - 1;
    for (size_t at = hash_bytes(step, sizeof *step) & mask;; at = (at + 1) & mask) {
        uint32_t *entry = &folds->table[at];
        if (!*entry || !memcmp(&folds->steps.items[*entry - 1], step, sizeof *step)) return entry;
    }
}

/* An Interner would take three times the memory, and there may be tens of millions of steps. */
static uint32_t record(Folds *folds, PlanFold step) {
    if (2 * folds->hashed >= folds->table_size) {
        folds->table_size = folds->table_size ? 4 * folds->table_size : 1024;
        folds->table = NEW(folds->arena, uint32_t, folds->table_size);
        for (uint32_t i = 0; i < folds->steps.count; i++)
            if (folds->steps.items[i].op != FOLD_GIVEN) *probe(folds, &folds->steps.items[i]) = i + 1;
    }
    uint32_t *entry = probe(folds, &step);
    if (!*entry) {
        *entry = next_slot(folds, 1) - folds->weight_count + 1;
        PUSH(folds->arena, folds->steps, step);
        folds->hashed++;
    }
    return folds->weight_count + *entry - 1;
}

uint32_t folds_slot(Folds *folds, double number) {
    uint64_t bits = folds_bits(number);
    if (folds_scan(folds, &number, 1)) return (uint32_t)bits;
    return record(folds, (PlanFold){FOLD_NUMBER, {(uint32_t)bits, (uint32_t)(bits >> 32)}});
}

uint32_t folds_reserve(Folds *folds, size_t count) {
    uint32_t first = next_slot(folds, count);
    for (size_t i = 0; i < count; i++) PUSH(folds->arena, folds->steps, (PlanFold){.op = FOLD_GIVEN});
    return first;
}

static double record_on(Folds *folds, uint32_t op, const double args[3]) {
    PlanFold step = {.op = op};
    for (int i = 0; i < 3; i++) step.args[i] = folds_slot(folds, args[i]);
    return folds_number(record(folds, step));
}

double folds_record_multiply_add(Folds *folds, double a, double b, double c) {
    bool learned_a = folds_is_learned(folds, a), learned_b = folds_is_learned(folds, b);
    if (!learned_a && !learned_b && !folds_is_learned(folds, c)) return c + a * b;
    if (a == 0 || b == 0) return c;
    if (c == 0 && (a == 1 || b == 1)) return learned_a ? a : b;
    return record_on(folds, FOLD_MULTIPLY_ADD, (double[]){learned_a ? b : a, learned_a ? a : b, c});
}

/* Whether the numbers are weights themselves, at even distances. */
static bool is_run(const Folds *folds, const double *numbers, size_t count, uint32_t *stride) {
    uint32_t first = (uint32_t)folds_bits(*numbers);
    *stride = (uint32_t)folds_bits(numbers[1]) - first;
    for (size_t i = 0; i < count; i++) {
        uint64_t slot = first + (uint64_t)*stride * i;
        if (slot >= folds->weight_count || folds_bits(numbers[i]) != folds_bits(folds_number((uint32_t)slot)))
            return false;
    }
    return true;
}

double folds_dot(Folds *folds, const double *a, const double *b, size_t count) {
    PlanFold strides = {FOLD_STRIDES, {(uint32_t)count}};
    if (count > 1 && is_run(folds, a, count, &strides.args[1]) && is_run(folds, b, count, &strides.args[2]))
        return folds_number(record(
            folds,
            (PlanFold){FOLD_DOT, {folds_slot(folds, *a), folds_slot(folds, *b), record(folds, strides)}}));
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum = folds_record_multiply_add(folds, a[i], b[i], sum);
    return sum;
}

double folds_apply(Folds *folds, uint32_t op, double a, double b, double c) {
    const double args[] = {a, b, c};
    if (!folds || !folds_scan(folds, args, (size_t)ir_ops[op].arity)) return ir_evaluate(op, a, b, c);
    if (op == OP_MUL) return folds_record_multiply_add(folds, a, b, 0);
    if (op == OP_SELECT && !folds_is_learned(folds, a)) return a != 0 ? b : c;
    return record_on(folds, FOLD_ELEMENTWISE + op, args);
}

bool folds_scan(const Folds *folds, const double *numbers, size_t count) {
    const uint32_t sign_and_quiet = 0x80080000U;
    bool learned = false;
    for (size_t i = 0; folds && i < count; i++) {
        uint32_t high = (uint32_t)(folds_bits(numbers[i]) >> 32);
        learned |= high == FOLDS_MARK;
        if (high != FOLDS_MARK && (high & ~sign_and_quiet) == FOLDS_MARK)
            trap_raise(arena_trap(folds->arena), GRADYN_INTERNAL_ERROR,
                       "a weight was folded in a way that training does not follow");
    }
    return learned;
}

void folds_bind(Arena *arena, Bindings *bindings, size_t at, double number) {
    uint32_t slot = (uint32_t)folds_bits(number);
    PlanBinding *last = bindings->count ? &bindings->items[bindings->count - 1] : NULL;
    if (last && last->at + last->count == at) {
        if (last->count == 1) last->step = (int32_t)slot - (int32_t)last->slot;
        if ((int64_t)last->slot + (int64_t)last->step * last->count == slot) {
            last->count++;
            return;
        }
    }
    PUSH(arena, *bindings, (PlanBinding){(uint32_t)at, 1, slot, 0});
}

static uint32_t slot_of(PlanBinding binding, uint32_t i) { return binding.slot + i * (uint32_t)binding.step; }

const uint32_t *folds_compact(Folds *folds, Bindings *lists, size_t list_count, const uint32_t *needed,
                              size_t count) {
    uint32_t first = folds->weight_count, *renamed = NEW(folds->arena, uint32_t, next_slot(folds, 0));
    PlanFold *steps = folds->steps.items;
    for (size_t i = 0; i < count; i++) renamed[needed[i]] = 1;
    for (const Bindings *list = lists; list < lists + list_count; list++)
        for (size_t i = 0; i < list->count; i++)
            for (uint32_t j = 0; j < list->items[i].count; j++) renamed[slot_of(list->items[i], j)] = 1;
    for (size_t i = folds->steps.count; i-- > 0;)
        for (int j = 0; renamed[first + i] && fold_reads_slots(&steps[i]) && j < 3; j++)
            renamed[steps[i].args[j]] = 1;
    for (uint32_t slot = 0; slot < first; slot++) renamed[slot] = slot;
    uint32_t kept = 0;
    for (size_t i = 0; i < folds->steps.count; i++) {
        if (!renamed[first + i] && steps[i].op != FOLD_GIVEN) continue;
        for (int j = 0; fold_reads_slots(&steps[i]) && j < 3; j++)
            steps[i].args[j] = renamed[steps[i].args[j]];
        steps[kept] = steps[i];
        renamed[first + i] = first + kept++;
    }
    folds->steps.count = kept;
    for (Bindings *list = lists; list < lists + list_count; list++) {
        Bindings old = *list;
        *list = (Bindings){0};
        for (size_t i = 0; i < old.count; i++)
            for (uint32_t j = 0; j < old.items[i].count; j++)
                folds_bind(folds->arena, list, old.items[i].at + j,
                           folds_number(renamed[slot_of(old.items[i], j)]));
    }
    return renamed;
}
