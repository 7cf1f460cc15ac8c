/*
 * Transcribes a .cbm file's CTRs, and their tables of counts, to CatBoost's JSON.
 */
#include "import/catboost/cbm.hpp"

#include "import/catboost/ctr.h"

namespace gpf::cbm
{

namespace
{

template <typename Value>
struct Split
{
	int32_t feature;
	Value value;
};

/* A slot of a hash table. */
struct __attribute__((packed)) Bucket
{
	uint64_t key;
	uint32_t record;
};

struct Mean
{
	float sum;
	int32_t count;
};

GpfCtrType
type_of(const Table &source)
{
	auto type = source.number<uint8_t>(SOURCE_TYPE);

	if (type > GPF_CTR_FREQUENCY)
		refuse(GPF_UNSUPPORTED, "Upgrade gpuforest, or train with other CTRs.",
			   "CTR type %d is not supported", type);
	return static_cast<GpfCtrType>(type);
}

/* Keys are in alphabetical order, as CatBoost writes them, so that identifiers sort as its own. */
void
write_elements(const Table &source, Transcript &out)
{
	Table combination = source.child(SOURCE_COMBINATION);
	auto categories = combination.items<int32_t>(COMBINATION_CATEGORIES);
	auto borders = combination.items<Split<float>>(COMBINATION_BORDERS);
	auto one_hot = combination.items<Split<int32_t>>(COMBINATION_ONE_HOT);
	auto write_category = [&](int32_t feature)
	{
		out.number("cat_feature_index", feature);
		out.string("combination_element", "cat_feature_value");
	};
	auto write_border = [&](Split<float> split)
	{
		out.number("border", split.value);
		out.string("combination_element", "float_feature");
		out.number("float_feature_index", split.feature);
	};
	auto write_one_hot = [&](Split<int32_t> split)
	{
		out.number("cat_feature_index", split.feature);
		out.string("combination_element", "cat_feature_exact_value");
		out.number("value", split.value);
	};

	for (size_t i = 0; i < categories.count; i++)
		out.object(nullptr, [&] { write_category(categories[i]); });
	for (size_t i = 0; i < borders.count; i++)
		out.object(nullptr, [&] { write_border(borders[i]); });
	for (size_t i = 0; i < one_hot.count; i++)
		out.object(nullptr, [&] { write_one_hot(one_hot[i]); });
}

/* The text by which a CTR names its table. CatBoost's own leaves out the target. */
std::string
identifier(const Table &source, size_t limit)
{
	Transcript out(limit);
	auto write_members = [&]
	{
		out.array("identifier", [&] { write_elements(source, out); });
		out.string("type", gpf_ctr_types[type_of(source)]);
		out.number("target", source.number<int32_t>(SOURCE_TARGET));
	};

	out.object(nullptr, write_members);
	return out.text();
}

void
write_ctr(const Table &ctr, Transcript &out)
{
	Table formula = ctr.child(CTR_FORMULA);
	Table source = formula.child(FORMULA_SOURCE);

	out.string("identifier", identifier(source, out.limit()));
	out.array("elements", [&] { write_elements(source, out); });
	out.string("ctr_type", gpf_ctr_types[type_of(source)]);
	out.number("target_border_idx", formula.number<int32_t>(FORMULA_TARGET_BORDER));
	out.number("prior_numerator", formula.number<float>(FORMULA_PRIOR_NUMERATOR));
	out.number("prior_denomerator", formula.number<float>(FORMULA_PRIOR_DENOMINATOR, 1));
	out.number("shift", formula.number<float>(FORMULA_SHIFT));
	out.number("scale", formula.number<float>(FORMULA_SCALE, 1));
	out.numbers("borders", ctr.items<float>(CTR_BORDERS));
}

/* A vector of bytes, as what it holds. */
template <typename Item>
Items<Item>
unpack(const Table &table, int field)
{
	auto bytes = table.items<char>(field);

	return {bytes.bytes, bytes.count / sizeof(Item)};
}

void
write_counts(const Table &table, Transcript &out)
{
	GpfCtrType type = type_of(table.child(COUNTS_SOURCE));
	bool is_mean = type == GPF_CTR_BINARIZED_MEAN || type == GPF_CTR_FLOAT_MEAN;
	size_t width = is_mean ? 2 : 1;
	auto buckets = unpack<Bucket>(table, COUNTS_BUCKETS);
	auto means = unpack<Mean>(table, COUNTS_RECORDS);
	auto counts = unpack<int32_t>(table, COUNTS_RECORDS);

	if (type <= GPF_CTR_BUCKETS)
		width = table.number<uint32_t>(COUNTS_CLASSES);

	auto write_record = [&](size_t record)
	{
		if (is_mean)
		{
			out.number(nullptr, means[record].sum);
			out.number(nullptr, means[record].count);
			return;
		}
		for (size_t i = 0; i < width; i++)
			out.number(nullptr, counts[record * width + i]);
	};
	auto write_records = [&]
	{
		for (size_t i = 0; i < buckets.count; i++)
		{
			Bucket bucket = buckets[i];

			if (bucket.key == GPF_CTR_EMPTY_SLOT)
				continue;
			out.string(nullptr, std::to_string(bucket.key));
			write_record(bucket.record);
		}
	};

	out.number("counter_denominator", table.number<int32_t>(COUNTS_DENOMINATOR));
	out.number("hash_stride", width + 1);
	out.array("hash_map", write_records);
}

} // namespace

void
write_ctrs(const Table &model, Transcript &out)
{
	auto write_all = [&]
	{
		for (const Table &ctr : model.children(MODEL_CTRS))
			out.object(nullptr, [&] { write_ctr(ctr, out); });
	};

	out.array("ctrs", write_all);
}

void
write_ctr_data(Input &file, Transcript &out)
{
	auto write_all = [&]
	{
		for (auto n_left = file.take<uint32_t>(); n_left > 0; n_left--)
		{
			FlatBuffer buffer(file.take_bytes(file.take<uint32_t>()));
			Table table = buffer.root();

			out.name(identifier(table.child(COUNTS_SOURCE), out.limit()));
			out.object(nullptr, [&] { write_counts(table, out); });
		}
	};

	out.object("ctr_data", write_all);
}

} // namespace gpf::cbm
