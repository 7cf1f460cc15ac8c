/*
 * Transcribes XGBoost's legacy binary format, its default before 2.1, to its JSON. The file is the
 * library's structs, little-endian. A string or a list is a 64-bit count and then the items.
 *
 *     "binf"                                   in some releases
 *     Learner, objective's name, booster's name, Booster
 *     for each tree: TreeHeader, its Nodes, their Statistics
 *     each tree's output, as 32 bits
 *     a list of each tree's weight             dart only
 *     a list of attributes' names and values   if Learner says so
 *     training settings                        before 1.0: see skip_old_settings()
 *
 * A snapshot, which is what 1.0 to 1.2 put in a checkpoint, is "CONFIG-offset:", that whole
 * file as a string, and then the configuration as JSON.
 */
#include <algorithm>

#include "import/binary.h"
#include "import/transcript.hpp"

namespace gpf
{

namespace
{

constexpr std::string_view MAGIC = "binf";
constexpr std::string_view SNAPSHOT_MAGIC = "CONFIG-offset:";

/* The top bit of Node.feature. */
constexpr uint32_t DEFAULT_LEFT = 1U << 31;

/* A field is zero in releases that came before it. */
struct Learner
{
	float base_score;
	uint32_t n_features;
	int32_t n_classes;
	uint32_t has_attributes;
	uint32_t has_metrics;
	uint32_t major;
	uint32_t minor;
	uint32_t n_targets;
	uint32_t estimates_base_score;
	char zeros[100];
};

struct Booster
{
	uint32_t n_trees;
	int32_t n_parallel_trees; /* before 1.6, always 1 */
	char unused[152];
};

struct TreeHeader
{
	int32_t n_roots;
	uint32_t n_nodes;
	char unused[140];
};

struct Node
{
	int32_t parent;
	int32_t left;
	int32_t right;
	uint32_t feature;
	float value; /* a threshold, or a leaf's */
};

struct Statistics
{
	float gain;
	float cover;
	char unused[8];
};

std::string_view
take_string(Input &file)
{
	return file.take_bytes(file.take<uint64_t>());
}

void
write_tree(Input &file, Transcript &out)
{
	auto nodes = file.take_items<Node>(file.take<TreeHeader>().n_nodes);
	auto statistics = file.take_items<Statistics>(nodes.count);

	out.object("tree_param", [] {});
	out.numbers("left_children", nodes, [](Node node) { return node.left; });
	out.numbers("right_children", nodes, [](Node node) { return node.right; });
	out.numbers("split_indices", nodes, [](Node node) { return node.feature & ~DEFAULT_LEFT; });
	out.numbers("default_left", nodes, [](Node node) { return node.feature / DEFAULT_LEFT; });
	out.numbers("split_conditions", nodes, [](Node node) { return node.value; });
	out.numbers("loss_changes", statistics, [](Statistics node) { return node.gain; });
	out.numbers("sum_hessian", statistics, [](Statistics node) { return node.cover; });
}

void
write_ensemble(Input &file, const Learner &learner, bool is_dart, Transcript &out)
{
	auto booster = file.take<Booster>();
	auto write_trees = [&]
	{
		for (uint32_t i = 0; i < booster.n_trees; i++)
			out.object(nullptr, [&] { write_tree(file, out); });
	};

	if (learner.major > 1 || (learner.major == 1 && learner.minor >= 6))
		out.object("gbtree_model_param",
				   [&] { out.number("num_parallel_tree", booster.n_parallel_trees); });
	out.array("trees", write_trees);
	out.numbers("tree_info", file.take_items<int32_t>(booster.n_trees));
	if (is_dart && booster.n_trees > 0)
		out.numbers("weight_drop", file.take_items<float>(file.take<uint64_t>()));
}

/* Dart is written as 3.4 writes it: a gbtree whose trees have weights. */
void
write_booster(Input &file, const Learner &learner, bool is_dart, Transcript &out)
{
	out.string("name", "gbtree");
	out.object("model", [&] { write_ensemble(file, learner, is_dart, out); });
}

void
write_parameters(const Learner &learner, Transcript &out)
{
	out.number("base_score", learner.base_score);
	out.number("num_feature", learner.n_features);
	out.number("num_class", learner.n_classes);
	out.number("num_target", learner.n_targets);
}

void
write_attributes(Input &file, Transcript &out)
{
	for (auto n_left = file.take<uint64_t>(); n_left > 0; n_left--)
	{
		out.name(take_string(file));
		out.string(nullptr, take_string(file));
	}
}

/* Poisson's max_delta_step, and the metrics. They are read only to notice a cut. */
void
skip_old_settings(Input &file, const Learner &learner, std::string_view objective)
{
	if (objective == "count:poisson")
		take_string(file);
	for (auto n_left = learner.has_metrics != 0 ? file.take<uint64_t>() : 0; n_left > 0; n_left--)
		take_string(file);
}

void
write_learner(Input &file, const Learner &learner, Transcript &out)
{
	Input objective = {take_string(file), file.format};
	std::string_view booster = take_string(file);

	/* Before 1.0, some objectives had a twin that trained on the GPU. */
	objective.skip("gpu:");
	out.object("objective", [&] { out.string("name", objective.rest); });
	out.object("learner_model_param", [&] { write_parameters(learner, out); });

	/* The reader refuses any other by name. */
	if (booster != "gbtree" && booster != "dart")
	{
		out.object("gradient_booster", [&] { out.string("name", booster); });
		return;
	}
	out.object("gradient_booster", [&] { write_booster(file, learner, booster == "dart", out); });
	if (learner.has_attributes != 0)
		out.object("attributes", [&] { write_attributes(file, out); });
	if (learner.major == 0)
		skip_old_settings(file, learner, objective.rest);
}

/* The file has no patch level. It matters only for 1.3, where 1 is the likelier. */
void
write_version(const Learner &learner, Transcript &out)
{
	out.number(nullptr, learner.major);
	out.number(nullptr, learner.minor);
	out.number(nullptr, learner.major > 0 ? 1 : 0);
}

void
transcribe(Input &file, Transcript &out)
{
	if (file.skip(SNAPSHOT_MAGIC))
	{
		std::string_view model = take_string(file);

		out.string("config", file.rest);
		file.rest = model;
	}
	file.skip(MAGIC);

	auto learner = file.take<Learner>();

	out.array("version", [&] { write_version(learner, out); });
	out.object("learner", [&] { write_learner(file, learner, out); });
}

} // namespace

} // namespace gpf

/* Without a prefix, it is known by its two flags and its run of zeros. */
bool
gpf_is_legacy_xgboost(const char *bytes, size_t size)
{
	gpf::Input file = {{bytes, size}, ""};
	gpf::Learner learner = {};

	if (file.skip(gpf::MAGIC) || file.skip(gpf::SNAPSHOT_MAGIC))
		return true;
	if (size < offsetof(gpf::Learner, major))
		return false;
	std::memcpy(&learner, bytes, std::min(size, sizeof(learner)));
	return learner.n_features > 0 && learner.has_attributes <= 1 && learner.has_metrics <= 1 &&
		   learner.major < 100 && learner.n_features < (1U << 29) &&
		   std::all_of(std::begin(learner.zeros), std::end(learner.zeros),
					   [](char c) { return c == 0; });
}

const GpfJson *
gpf_parse_legacy_xgboost(GpfArena *arena, const char *bytes, size_t size)
{
	return gpf::parse_transcript(arena, {{bytes, size}, "XGBoost"}, gpf::transcribe);
}
