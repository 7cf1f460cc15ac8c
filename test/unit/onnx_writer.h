/*
 * Writes an ONNX file from a few lines of text, one for each part of the graph:
 *
 *     from skl2onnx                    the producer
 *     input X float 2                  a name, a type, and a width or 0
 *     constant half=f:0.5              an initializer
 *     Mul Y,half Z axis=i:1            an operator, its inputs, its outputs and its attributes
 *     output Z
 *
 * A list is a letter and its items: i integers, f floats, s strings, d a tensor of doubles.
 */
#ifndef GPF_TEST_ONNX_WRITER_H
#define GPF_TEST_ONNX_WRITER_H

#include "import/span.h"

/* The bytes last until gpf_test_release(). */
GpfSpan gpf_test_onnx(const char *text);

#endif
