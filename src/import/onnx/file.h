/*
 * The messages of an ONNX file. Attributes are large, and stay encoded until they are asked for.
 * Every function here may call gpf_fail().
 */
#ifndef GPF_FILE_H
#define GPF_FILE_H

#include <stdbool.h>

#include "base/arena.h"
#include "import/onnx/protobuf.h"

/* The domain of the trees, the scalers and the encoders. */
#define GPF_ONNX_ML "ai.onnx.ml"

/* ONNX's own numbers. */
typedef enum GpfOnnxType
{
	GPF_ONNX_NO_TYPE = 0,
	GPF_ONNX_FLOAT = 1,
	GPF_ONNX_UINT8 = 2,
	GPF_ONNX_INT32 = 6,
	GPF_ONNX_INT64 = 7,
	GPF_ONNX_STRING = 8,
	GPF_ONNX_BOOL = 9,
	GPF_ONNX_DOUBLE = 11
} GpfOnnxType;

static inline bool
gpf_onnx_is_real(GpfOnnxType type)
{
	return type == GPF_ONNX_FLOAT || type == GPF_ONNX_DOUBLE;
}

/* The items of a tensor or an attribute. The type says which array holds them. */
typedef struct GpfOnnxList
{
	GpfOnnxType type;
	size_t count;
	int64_t *integers;
	double *reals;
	GpfSpan *strings;
} GpfOnnxList;

typedef struct GpfOnnxNode
{
	const char *op_type;
	const char *domain; /* "" for ONNX's standard operators */
	const char *name;
	GpfOnnxList inputs; /* names of tensors */
	GpfOnnxList outputs;
	GpfOnnxList attributes; /* encoded */
} GpfOnnxNode;

typedef struct GpfOnnxInput
{
	GpfSpan name;
	GpfOnnxType type;
	int64_t width; /* 0 if the file leaves it open */
} GpfOnnxInput;

typedef struct GpfOnnxGraph
{
	const char *producer;
	int64_t ml_version; /* of the operators in GPF_ONNX_ML */
	const char *name;
	GpfOnnxList metadata; /* encoded */
	size_t n_nodes;
	GpfOnnxNode *nodes;
	GpfOnnxList initializers; /* encoded */
	size_t n_inputs;
	GpfOnnxInput *inputs;
	GpfOnnxList outputs; /* names */
} GpfOnnxGraph;

GpfOnnxGraph gpf_onnx_graph(GpfArena *arena, GpfSpan file);

/* The value that the model's metadata has for a key, or "". */
const char *gpf_onnx_metadata(GpfArena *arena, const GpfOnnxGraph *graph, const char *key);

GpfSpan gpf_onnx_tensor_name(GpfSpan tensor);
GpfOnnxList gpf_onnx_tensor(GpfArena *arena, GpfSpan tensor);

/* An attribute, or its twin whose name ends in _as_tensor. It is empty if there is neither. */
GpfOnnxList gpf_onnx_attribute(GpfArena *arena, const GpfOnnxNode *node, const char *name);

/* An attribute that is one integer. */
int64_t gpf_onnx_setting(GpfArena *arena, const GpfOnnxNode *node, const char *name,
						 int64_t otherwise);

/* Refuses by name any attribute that is not in `known`, a list that ends in NULL. */
void gpf_onnx_check_attributes(const GpfOnnxNode *node, const char *const *known);

/* Each fails if the list holds another kind of item. A number may be an integer. */
int64_t gpf_onnx_integer(const GpfOnnxList *list, size_t index);
double gpf_onnx_number(const GpfOnnxList *list, size_t index);

/* Strings as they are, and integers in decimal. */
const char **gpf_onnx_names(GpfArena *arena, const GpfOnnxList *list);

#endif
