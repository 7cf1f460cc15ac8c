/*
 * Reads an ONNX model: follows its graph, then builds a forest from the ensembles that the result
 * is made of. If the graph prepares its features, that forest takes the prepared ones, and
 * raw_features.c makes of it one that takes the raw ones.
 */
#include <string.h>

#include "import/onnx/flow.h"

typedef struct Model
{
	GpfImport *import;
	GpfOnnxGraph graph;
	GpfFlowInputs inputs;
	GpfFlow result;
	bool has_missing_directions;

	/* If features are prepared: all the terms' columns, where each term's begin, and their trees.
	 */
	GpfOnnxColumns prepared;
	size_t *first_columns;
	GpfForest *trees;
} Model;

/* A graph converted from a data frame has an input for each column. */
static void
name_features(GpfHead *head, const GpfOnnxList *input_names)
{
	if (input_names->count < 2 || input_names->count != head->inputs.n_features)
		return;

	const char **names = gpf_onnx_names(&head->arena, input_names);

	for (uint32_t i = 0; i < head->inputs.n_features; i++)
		head->inputs.features[i].name = names[i];
}

static bool
prepares_features(const Model *model)
{
	for (size_t i = 0; i < model->result.n_terms; i++)
		if (model->result.terms[i].input->is_prepared)
			return true;
	return model->inputs.checks.count > 0;
}

static void
list_prepared_columns(Model *model)
{
	GpfImport *import = model->import;
	GpfOnnxColumns *list = &model->prepared;

	model->first_columns = GPF_NEW(import->scratch, size_t, model->result.n_terms);
	for (size_t i = 0; i < model->result.n_terms; i++)
	{
		const GpfFlow *input = model->result.terms[i].input;

		if (input->width == 0)
			gpf_fail(GPF_UNSUPPORTED, "Convert the model with the width of its input stated.",
					 "the ONNX graph prepares some of an unknown number of features");
		if (i > 0 && input == model->result.terms[i - 1].input)
		{
			model->first_columns[i] = model->first_columns[i - 1];
			continue;
		}
		model->first_columns[i] = list->count;
		for (size_t j = 0; j < input->width; j++)
			gpf_onnx_add_column(import, list,
								gpf_flow_column(import, input, j, gpf_onnx_rounds_input(input)));
	}
}

static void
build_prepared_trees(GpfBuilder *builder, void *argument)
{
	Model *model = argument;

	gpf_builder_set_file_size(builder, model->import->size);
	model->has_missing_directions = gpf_onnx_build_trees(
		model->import, builder, &model->result, model->prepared.count, model->first_columns);
}

static void
compose(void *argument)
{
	Model *model = argument;
	bool meets_missing =
		gpf_onnx_compose(model->import, &model->inputs, &model->prepared, model->trees);

	gpf_onnx_review_conversion(model->import, &model->graph, model->trees,
							   meets_missing && !model->has_missing_directions);
}

static void
read_prepared(Model *model)
{
	GpfError error;

	list_prepared_columns(model);
	model->trees = gpf_build(build_prepared_trees, model, &error);

	bool is_composed = model->trees != NULL && gpf_try(compose, model, &error);

	gpf_forest_free(model->trees);
	if (!is_composed)
		gpf_fail_with(&error);
}

static void
read_bare(Model *model)
{
	GpfImport *import = model->import;

	model->has_missing_directions = gpf_onnx_build_trees(import, import->builder, &model->result,
														 model->inputs.n_features, NULL);
	gpf_onnx_review_conversion(import, &model->graph, gpf_builder_forest(import->builder),
							   !model->has_missing_directions);
}

static void
read_onnx(GpfImport *import)
{
	Model model = {.import = import};

	model.graph = gpf_onnx_graph(import->scratch, gpf_import_span(import));
	model.result = gpf_onnx_follow_graph(import, &model.graph, &model.inputs);
	if (prepares_features(&model))
		read_prepared(&model);
	else
		read_bare(&model);
	name_features(&gpf_builder_forest(import->builder)->head, &model.inputs.names);
}

/* There is no magic number: a model opens with its small ir_version, then another of its fields. */
static bool
is_onnx(const GpfImport *import)
{
	static const char next_tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42};
	const uint8_t *bytes = import->bytes;

	return import->size >= 2 && bytes[0] == 0x08 && bytes[1] > 0 && bytes[1] < 0x40 &&
		   (import->size == 2 || memchr(next_tags, bytes[2], sizeof(next_tags)) != NULL);
}

const GpfFormat gpf_onnx_format = {is_onnx, read_onnx};
