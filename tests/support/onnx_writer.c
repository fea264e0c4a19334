/* Parses the text form of a test potential and encodes it with the field numbers of onnx.proto. */
#include "support/onnx_writer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include <cmocka.h>

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INT64 = 7, DOUBLE = 11, MOST_AXES = 8 };

/* Protobuf */

typedef OnnxFile Message;

static void put_raw(Message *message, const void *bytes, size_t size) {
    if (!size) return;
    char *grown = realloc(message->bytes, message->size + size);
    if (!grown) abort();
    memcpy(grown + message->size, bytes, size);
    *message = (Message){grown, message->size + size};
}

static void put_varint(Message *message, uint64_t value) {
    for (; value >= 0x80; value >>= 7) put_raw(message, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    put_raw(message, &(uint8_t){(uint8_t)value}, 1);
}

static void put_integer(Message *message, uint64_t field, int64_t value) {
    put_varint(message, field << 3);
    put_varint(message, (uint64_t)value);
}

static void put_bytes(Message *message, uint64_t field, const void *bytes, size_t size) {
    put_varint(message, field << 3 | 2);
    put_varint(message, size);
    put_raw(message, bytes, size);
}

static void put_text(Message *message, uint64_t field, const char *text) {
    put_bytes(message, field, text, strlen(text));
}

/* Frees the part. */
static void put_part(Message *message, uint64_t field, Message part) {
    put_bytes(message, field, part.bytes, part.size);
    free(part.bytes);
}

static Message wrap(uint64_t field, Message part) {
    Message message = {0};
    put_part(&message, field, part);
    return message;
}

/* Reading the text */

typedef struct {
    char text[48];
} Name;

typedef struct {
    const char *at;
    Message *graph;
    unsigned *names; /* How many have been made up. */
} Parser;

static bool accept(Parser *parser, char wanted) {
    while (isspace((unsigned char)*parser->at)) parser->at++;
    if (*parser->at != wanted) return false;
    parser->at += wanted != '\0';
    return true;
}

static void expect(Parser *parser, char wanted) {
    if (!accept(parser, wanted)) fail_msg("expected '%c' before: %.60s", wanted, parser->at);
}

static bool at_name(Parser *parser) {
    return !accept(parser, '\0') && (isalpha((unsigned char)*parser->at) || *parser->at == '_');
}

static Name read_name(Parser *parser) {
    if (!at_name(parser)) fail_msg("expected a name before: %.60s", parser->at);
    Name name = {{0}};
    for (size_t i = 0; i + 1 < sizeof name.text; i++) {
        if (!isalnum((unsigned char)*parser->at) && *parser->at != '_' && *parser->at != '.') break;
        name.text[i] = *parser->at++;
    }
    return name;
}

static Name new_name(const Parser *parser) {
    Name name;
    snprintf(name.text, sizeof name.text, "t%u_", ++*parser->names);
    return name;
}

typedef struct {
    int rank;
    size_t dims[MOST_AXES];
    bool real;
    Message numbers; /* As doubles. */
} Literal;

static size_t count_of(const Literal *literal) { return literal->numbers.size / sizeof(double); }

static double number_of(const Literal *literal, size_t i) {
    double number = 0;
    if (i < count_of(literal)) memcpy(&number, literal->numbers.bytes + i * sizeof number, sizeof number);
    return number;
}

static void read_literal(Parser *parser, Literal *literal, int depth) {
    if (depth < MOST_AXES && accept(parser, '[')) {
        size_t count = 0;
        for (; !accept(parser, ']'); count++) {
            if (count) expect(parser, ',');
            read_literal(parser, literal, depth + 1);
        }
        literal->dims[depth] = count;
        if (literal->rank <= depth) literal->rank = depth + 1;
        return;
    }
    char *end;
    double number = strtod(parser->at, &end);
    if (end == parser->at) fail_msg("expected a number before: %.60s", parser->at);
    literal->real |= memchr(parser->at, '.', (size_t)(end - parser->at)) != NULL;
    put_raw(&literal->numbers, &number, sizeof number);
    parser->at = end;
}

/* Frees the literal's numbers. */
static void put_initializer(Message *graph, const char *name, Literal literal) {
    Message tensor = {0};
    for (int axis = 0; axis < literal.rank; axis++) put_integer(&tensor, 1, (int64_t)literal.dims[axis]);
    put_integer(&tensor, 2, literal.real ? DOUBLE : INT64);
    put_text(&tensor, 8, name);
    if (literal.real) put_bytes(&tensor, 9, literal.numbers.bytes, literal.numbers.size);
    for (size_t i = 0; !literal.real && i < count_of(&literal); i++)
        put_integer(&tensor, 7, (int64_t)number_of(&literal, i));
    free(literal.numbers.bytes);
    put_part(graph, 5, tensor);
}

static Message read_attribute(Parser *parser, Name name) {
    enum { FLOAT = 1, INTEGER, TEXT, INTEGERS = 7 };
    Message attribute = {0};
    put_text(&attribute, 1, name.text);
    if (accept(parser, '\'')) {
        size_t size = strcspn(parser->at, "'");
        put_bytes(&attribute, 4, parser->at, size);
        put_integer(&attribute, 20, TEXT);
        parser->at += size;
        expect(parser, '\'');
        return attribute;
    }
    Literal literal = {0};
    read_literal(parser, &literal, 0);
    if (literal.real) {
        put_varint(&attribute, 2 << 3 | 5);
        put_raw(&attribute, &(float){(float)number_of(&literal, 0)}, sizeof(float));
    }
    for (size_t i = 0; !literal.real && i < count_of(&literal); i++)
        put_integer(&attribute, literal.rank ? 8 : 3, (int64_t)number_of(&literal, i));
    put_integer(&attribute, 20, literal.real ? FLOAT : literal.rank ? INTEGERS : INTEGER);
    free(literal.numbers.bytes);
    return attribute;
}

static Literal read_random(Parser *parser) {
    Literal literal = {.real = true};
    size_t count = 1;
    do {
        char *end;
        count *= literal.dims[literal.rank++] = strtoul(parser->at, &end, 10);
        parser->at = end;
    } while (literal.rank < MOST_AXES && accept(parser, ','));
    expect(parser, ')');
    uint64_t state = 0x9e3779b97f4a7c15U * (*parser->names + 1);
    double *numbers = calloc(count + 1, sizeof *numbers);
    if (!numbers) abort();
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        numbers[i] = (double)(state >> 11) / 0x1p52 - 1;
    }
    literal.numbers = (Message){(char *)numbers, count * sizeof *numbers};
    return literal;
}

static Name read_expression(Parser *parser);

static Name read_segment_sum(Parser *parser) {
    Name rows = read_expression(parser);
    expect(parser, ',');
    Name index = read_expression(parser);
    expect(parser, ')');
    char text[400];
    snprintf(text, sizeof text,
             "ScatterND(Expand(0.0, Concat(Shape(numbers), Shape(%s, start=1), axis=0)), "
             "Unsqueeze(%s, [1]), %s, reduction='add')",
             rows.text, index.text, rows.text);
    return read_expression(&(Parser){text, parser->graph, parser->names});
}

/* Reads the arguments that follow the opening bracket, and writes the node, which has its outputs. */
static void read_call(Parser *parser, Name op, Message node) {
    char *dot = strrchr(op.text, '.');
    put_text(&node, 4, dot ? dot + 1 : op.text);
    if (dot) put_bytes(&node, 7, op.text, (size_t)(dot - op.text));
    for (bool first = true; !accept(parser, ')'); first = false) {
        if (!first) expect(parser, ',');
        Parser ahead = *parser;
        Name key = at_name(&ahead) ? read_name(&ahead) : (Name){{0}};
        if (accept(&ahead, '=')) {
            *parser = ahead;
            put_part(&node, 5, read_attribute(parser, key));
        } else {
            Name input = read_expression(parser);
            put_text(&node, 1, strcmp(input.text, "_") != 0 ? input.text : "");
        }
    }
    put_part(parser->graph, 1, node);
}

static Name read_expression(Parser *parser) {
    Literal literal = {0};
    if (at_name(parser)) {
        Name name = read_name(parser);
        if (!accept(parser, '(')) return name;
        if (!strcmp(name.text, "segment_sum")) return read_segment_sum(parser);
        if (strcmp(name.text, "random") != 0) {
            Name result = new_name(parser);
            Message node = {0};
            put_text(&node, 2, result.text);
            read_call(parser, name, node);
            return result;
        }
        Literal weights = read_random(parser);
        name = new_name(parser);
        name.text[0] = 'w';
        put_initializer(parser->graph, name.text, weights);
        return name;
    } else {
        read_literal(parser, &literal, 0);
    }
    Name result = new_name(parser);
    put_initializer(parser->graph, result.text, literal);
    return result;
}

static void read_statement(Parser *parser) {
    Message node = {0};
    size_t outputs = 0;
    do {
        Name output = read_name(parser);
        put_text(&node, 2, output.text);
        outputs++;
    } while (accept(parser, ','));
    expect(parser, '=');
    if (outputs > 1) {
        Name op = read_name(parser);
        expect(parser, '(');
        read_call(parser, op, node);
    } else {
        Name value = read_expression(parser);
        put_text(&node, 1, value.text);
        put_text(&node, 4, "Identity");
        put_part(parser->graph, 1, node);
    }
    if (!accept(parser, '\0')) expect(parser, ';');
}

/* The model around the graph */

/* Of shape [rows] or [rows, columns]. `fixed` stands for the rows unless it is 0. */
static Message port(const char *name, int type, const char *rows, int fixed, int columns) {
    Message shape = {0}, first = {0}, tensor = {0}, message = {0};
    if (fixed)
        put_integer(&first, 1, fixed);
    else
        put_text(&first, 2, rows);
    put_part(&shape, 1, first);
    if (columns) {
        Message second = {0};
        put_integer(&second, 1, columns);
        put_part(&shape, 1, second);
    }
    put_integer(&tensor, 1, type);
    put_part(&tensor, 2, shape);
    put_text(&message, 1, name);
    put_part(&message, 2, wrap(1, tensor));
    return message;
}

static void put_weights(Message *graph, const OnnxWeights *weights) {
    Literal literal = {.real = true};
    size_t count = 1;
    for (; literal.rank < 4 && weights->dims[literal.rank]; literal.rank++)
        count *= literal.dims[literal.rank] = weights->dims[literal.rank];
    put_raw(&literal.numbers, weights->numbers, count * sizeof(double));
    put_initializer(graph, weights->name, literal);
}

static void put_metadata(Message *model, const char *key, const char *value) {
    if (!*value) return;
    Message entry = {0};
    put_text(&entry, 1, key);
    put_text(&entry, 2, value);
    put_part(model, 14, entry);
}

OnnxFile onnx_write(OnnxSource source) {
    Message graph = {0}, opset = {0}, model = {0};
    for (Parser parser = {source.program, &graph, &(unsigned){0}}; !accept(&parser, '\0');)
        read_statement(&parser);
    put_text(&graph, 2, "potential");
    for (const OnnxWeights *weights = source.weights; weights && weights->name; weights++)
        put_weights(&graph, weights);
    put_part(&graph, 11, port("numbers", INT64, "atoms", source.fixed_atoms, 0));
    put_part(&graph, 11, port("centers", INT64, "pairs", 0, 0));
    put_part(&graph, 11, port("neighbors", INT64, "pairs", 0, 0));
    put_part(&graph, 11, port("vectors", DOUBLE, "pairs", 0, 3));
    if (source.triplet_cutoff) {
        put_part(&graph, 11, port("first", INT64, "triplets", 0, 0));
        put_part(&graph, 11, port("second", INT64, "triplets", 0, 0));
    }
    if (source.extra_input) put_part(&graph, 11, port(source.extra_input, INT64, "extra", 0, 0));
    for (const char *const *name = source.inputs; name && *name; name++) {
        bool real = !strcmp(*name, "charge") || !strcmp(*name, "spin");
        put_part(&graph, 11, port(*name, real ? DOUBLE : INT64, *name, real, 0));
    }
    put_part(&graph, 12, port("energies", DOUBLE, "atoms", 0, 0));
    for (const char *const *name = source.outputs; name && *name; name++)
        put_part(&graph, 12, port(*name, DOUBLE, "atoms", 0, 0));

    put_integer(&model, 1, 8);
    put_part(&model, 7, graph);
    put_integer(&opset, 2, source.opset ? source.opset : 18);
    put_part(&model, 8, opset);
    put_metadata(&model, "cutoff", source.cutoff ? source.cutoff : "4");
    if (source.triplet_cutoff) put_metadata(&model, "triplet_cutoff", source.triplet_cutoff);
    put_metadata(&model, "elements", source.elements ? source.elements : "1,6,14");
    for (const char *const *key = source.metadata; key && *key; key += 2)
        put_metadata(&model, key[0], key[1]);
    return model;
}
