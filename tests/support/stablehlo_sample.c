/* A StableHLO module for tests that have no JAX, and what it computes. */
#include "support/stablehlo_sample.h"

#include <math.h>

const char stablehlo_sample[] =
    "module {\n"
    "func.func @main(%x: tensor<?x8xf64>, %index: tensor<?x1xi32>, %limit: tensor<f64>) -> tensor<?xf64> {\n"
    "  %zero = stablehlo.constant dense<0.0> : tensor<f64>\n"
    "  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1] : tensor<?x?xf64>\n"
    "  %1 = stablehlo.sine %0 : tensor<?x?xf64>\n"
    "  %2 = stablehlo.reduce(%1 init: %zero) applies stablehlo.add across dimensions = [1] : tensor<?xf64>\n"
    "  %3 = \"stablehlo.scatter\"(%2, %index, %2) <{numbers = #stablehlo.scatter<inserted_window_dims = [0], "
    "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({\n"
    "  ^bb0(%a: tensor<f64>, %b: tensor<f64>):\n"
    "    %sum = stablehlo.add %a, %b : tensor<f64>\n"
    "    stablehlo.return %sum : tensor<f64>\n"
    "  }) : tensor<?xf64>\n"
    "  %4 = stablehlo.while(%y = %3) : tensor<?xf64>\n"
    "  cond {\n"
    "    %top = stablehlo.reduce(%y init: %zero) applies stablehlo.maximum across dimensions = [0] : "
    "tensor<f64>\n"
    "    %more = stablehlo.compare GT, %top, %limit, FLOAT : tensor<i1>\n"
    "    stablehlo.return %more : tensor<i1>\n"
    "  } do {\n"
    "    %next = stablehlo.tanh %y : tensor<?xf64>\n"
    "    stablehlo.return %next : tensor<?xf64>\n"
    "  }\n"
    "  return %4 : tensor<?xf64>\n"
    "}\n"
    "}\n";

void stablehlo_sample_run(size_t rows, const double *x, const int32_t *index, double limit, double *y) {
    for (size_t i = 0; i < rows; i++) y[i] = 0;
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < rows; j++) {
            double dot = 0;
            for (size_t k = 0; k < SAMPLE_WIDTH; k++)
                dot += x[i * SAMPLE_WIDTH + k] * x[j * SAMPLE_WIDTH + k];
            y[i] += sin(dot);
            if (index[i] >= 0 && (size_t)index[i] < rows) y[index[i]] += sin(dot);
        }
    for (;;) {
        double top = 0;
        for (size_t i = 0; i < rows; i++) top = fmax(top, y[i]);
        if (top <= limit) return;
        for (size_t i = 0; i < rows; i++) y[i] = tanh(y[i]);
    }
}
