/*
 * Transcribes a .cbm file's features and trees to CatBoost's JSON.
 */
#include "import/catboost/cbm.hpp"

#include "import/binary.h"

namespace gpf::cbm
{

namespace
{

/* How far on a node's children are. 0 leads to the leaf that is listed for the node itself. */
struct Steps
{
	uint16_t left;
	uint16_t right;
};

/* Each list runs through all the trees. */
struct Trees
{
	size_t width;
	Items<int32_t> splits;
	Items<double> values;
	Items<double> weights; /* may be empty */
	Items<Steps> steps;	   /* empty if the trees are symmetric */
	Items<uint32_t> node_leaves;
};

void
write_numeric_feature(const Table &feature, Transcript &out)
{
	static const char *const treatments[] = {"AsIs", "AsFalse", "AsTrue"};
	auto treatment = feature.number<uint8_t>(NUMERIC_NAN_TREATMENT);

	out.number("feature_index", feature.number<int32_t>(NUMERIC_INDEX, -1));
	out.number("flat_feature_index", feature.number<int32_t>(NUMERIC_FLAT_INDEX, -1));
	out.string("feature_id", feature.string(NUMERIC_NAME));
	out.number("has_nans", feature.number<uint8_t>(NUMERIC_HAS_NANS));
	out.string("nan_value_treatment", treatment < std::size(treatments)
										  ? treatments[treatment]
										  : std::to_string(treatment));
	out.numbers("borders", feature.items<float>(NUMERIC_BORDERS));
}

/* The one-hot features are some of the categorical ones, in the same order. */
void
write_categorical_features(const Table &model, Transcript &out)
{
	std::vector<Table> one_hot = model.children(MODEL_ONE_HOT);
	auto next = one_hot.begin();

	for (const Table &feature : model.children(MODEL_CATEGORICAL))
	{
		auto write_members = [&]
		{
			auto index = feature.number<int32_t>(CATEGORICAL_INDEX, -1);

			out.number("feature_index", index);
			out.number("flat_feature_index", feature.number<int32_t>(CATEGORICAL_FLAT_INDEX, -1));
			out.string("feature_id", feature.string(CATEGORICAL_NAME));
			if (next != one_hot.end() && next->number<int32_t>(ONE_HOT_INDEX, -1) == index)
				out.numbers("values", (next++)->items<int32_t>(ONE_HOT_HASHES));
		};

		out.object(nullptr, write_members);
	}
	if (next != one_hot.end())
		refuse(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the one-hot features are misnumbered");
}

void
write_features(const Table &model, Transcript &out)
{
	auto write_numeric_features = [&]
	{
		for (const Table &feature : model.children(MODEL_NUMERIC))
			out.object(nullptr, [&] { write_numeric_feature(feature, out); });
	};

	out.array("float_features", write_numeric_features);
	out.array("categorical_features", [&] { write_categorical_features(model, out); });
	write_ctrs(model, out);

	/* The reader refuses these, and needs to know only that there are some. */
	out.numbers("text_features", model.items<uint32_t>(MODEL_TEXT));
	out.numbers("embedding_features", model.items<uint32_t>(MODEL_EMBEDDING));
	out.numbers("estimated_features", model.items<uint32_t>(MODEL_ESTIMATED));
}

void
write_split(const char *key, int32_t index, Transcript &out)
{
	out.object(key, [&] { out.number("split_index", index); });
}

/* Returns its number of leaves. */
size_t
write_symmetric_tree(const Trees &trees, Items<int32_t> splits, size_t first_leaf, Transcript &out)
{
	if (splits.count >= 32)
		refuse(GPF_BAD_FILE, GPF_HINT_DAMAGED, "a symmetric tree is %zu levels deep", splits.count);

	size_t n_leaves = size_t{1} << splits.count;
	auto write_splits = [&]
	{
		for (size_t i = 0; i < splits.count; i++)
			write_split(nullptr, splits[i], out);
	};

	out.array("splits", write_splits);
	out.numbers("leaf_values",
				trees.values.slice(first_leaf * trees.width, n_leaves * trees.width));
	if (trees.weights.count > 0)
		out.numbers("leaf_weights", trees.weights.slice(first_leaf, n_leaves));
	return n_leaves;
}

void
write_leaf(const Trees &trees, size_t node, Transcript &out)
{
	size_t first_value = trees.node_leaves[node];

	out.numbers("value", trees.values.slice(first_value, trees.width));
	if (trees.weights.count > 0)
		out.number("weight", trees.weights[first_value / trees.width]);
}

void
write_node(const Trees &trees, size_t node, int depth, Transcript &out)
{
	Steps steps = trees.steps[node];
	auto write_child = [&](uint16_t step)
	{
		if (step == 0)
			write_leaf(trees, node, out);
		else
			write_node(trees, node + step, depth + 1, out);
	};

	if (depth == GPF_MAX_NESTING)
		refuse(GPF_TOO_LARGE, "Train with a smaller depth.", "a tree is more than %d levels deep",
			   GPF_MAX_NESTING);
	if (steps.left == 0 && steps.right == 0)
	{
		write_leaf(trees, node, out);
		return;
	}
	write_split("split", trees.splits[node], out);
	out.object("left", [&] { write_child(steps.left); });
	out.object("right", [&] { write_child(steps.right); });
}

void
write_trees(const Table &model, Transcript &out)
{
	Trees trees = {
		model.number<uint32_t>(MODEL_LEAF_WIDTH), model.items<int32_t>(MODEL_SPLITS),
		model.items<double>(MODEL_LEAF_VALUES),	  model.items<double>(MODEL_LEAF_WEIGHTS),
		model.items<Steps>(MODEL_STEPS),		  model.items<uint32_t>(MODEL_NODE_LEAVES),
	};
	auto sizes = model.items<uint32_t>(MODEL_TREE_SIZES);
	auto starts = model.items<uint32_t>(MODEL_TREE_STARTS);
	bool are_symmetric = trees.steps.count == 0;
	size_t n_leaves = 0;
	auto write_tree = [&](size_t i)
	{
		if (are_symmetric)
			n_leaves +=
				write_symmetric_tree(trees, trees.splits.slice(starts[i], sizes[i]), n_leaves, out);
		else
			write_node(trees, starts[i], 0, out);
	};
	auto write_all = [&]
	{
		for (size_t i = 0; i < sizes.count; i++)
			out.object(nullptr, [&] { write_tree(i); });
	};

	if (trees.width == 0 && sizes.count > 0)
		refuse(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the leaves hold no values");
	out.array(are_symmetric ? "oblivious_trees" : "trees", write_all);
}

void
write_scale_and_bias(const Table &model, Transcript &out)
{
	auto biases = model.items<double>(MODEL_BIASES);

	out.number(nullptr, model.number<double>(MODEL_SCALE, 1));
	if (biases.count > 0)
		out.numbers(nullptr, biases);
	else
		out.number(nullptr, model.number<double>(MODEL_BIAS));
}

void
write_metadata(const Table &core, Transcript &out)
{
	for (const Table &entry : core.children(CORE_METADATA))
	{
		if (entry.string(METADATA_KEY).empty())
			refuse(GPF_BAD_FILE, GPF_HINT_DAMAGED, "an entry of the metadata has no key");
		out.name(entry.string(METADATA_KEY));
		out.string(nullptr, entry.string(METADATA_VALUE));
	}
}

void
transcribe(Input &file, Transcript &out)
{
	file.skip(GPF_CBM_MAGIC);

	FlatBuffer buffer(file.take_bytes(file.take<uint32_t>()));
	Table core = buffer.root();
	Table model = core.child(CORE_MODEL);
	std::string format(core.string(CORE_FORMAT));

	/* It is spelled so. */
	if (format != "FlabuffersModel_v1")
		refuse(GPF_UNSUPPORTED,
			   "Upgrade gpuforest, or save the model with save_model('model.json', format='json').",
			   "cbm format \"%.40s\" is not supported", format.c_str());

	out.object("model_info", [&] { write_metadata(core, out); });
	out.object("features_info", [&] { write_features(model, out); });
	out.array("scale_and_bias", [&] { write_scale_and_bias(model, out); });
	write_trees(model, out);
	if (!model.children(MODEL_CTRS).empty())
		write_ctr_data(file, out);
}

} // namespace

} // namespace gpf::cbm

const GpfJson *
gpf_parse_cbm(GpfArena *arena, const char *bytes, size_t size)
{
	return gpf::parse_transcript(arena, {{bytes, size}, "CatBoost"}, gpf::cbm::transcribe);
}
