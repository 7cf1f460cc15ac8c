/*
 * The layout of CatBoost's own format, .cbm. Sizes and counts are 32 bits, little-endian.
 *
 *     "CBM1"
 *     a size, and a FlatBuffer of that size: the core, with the features, trees and metadata
 *     if the model has CTRs, a count of tables, and for each a size and a FlatBuffer
 *
 * Each enum below has the positions of the fields that are read from one kind of table.
 */
#ifndef GPF_CBM_HPP
#define GPF_CBM_HPP

#include "import/catboost/flatbuffer.hpp"

namespace gpf::cbm
{

using Table = FlatBuffer::Table;

enum CoreField
{
	CORE_FORMAT = 0,
	CORE_MODEL = 1,
	CORE_METADATA = 2
};

enum MetadataField
{
	METADATA_KEY = 0,
	METADATA_VALUE = 1
};

enum ModelField
{
	MODEL_LEAF_WIDTH = 0,
	MODEL_SPLITS = 1,
	MODEL_TREE_SIZES = 2,
	MODEL_TREE_STARTS = 3,
	MODEL_CATEGORICAL = 4,
	MODEL_NUMERIC = 5,
	MODEL_ONE_HOT = 6,
	MODEL_CTRS = 7,
	MODEL_LEAF_VALUES = 8,
	MODEL_LEAF_WEIGHTS = 9,
	MODEL_STEPS = 10,
	MODEL_NODE_LEAVES = 11,
	MODEL_TEXT = 12,
	MODEL_ESTIMATED = 13,
	MODEL_SCALE = 14,
	MODEL_BIAS = 15,
	MODEL_BIASES = 16,
	MODEL_EMBEDDING = 18
};

enum NumericField
{
	NUMERIC_HAS_NANS = 0,
	NUMERIC_INDEX = 1,
	NUMERIC_FLAT_INDEX = 2,
	NUMERIC_BORDERS = 3,
	NUMERIC_NAME = 4,
	NUMERIC_NAN_TREATMENT = 5
};

enum CategoricalField
{
	CATEGORICAL_INDEX = 0,
	CATEGORICAL_FLAT_INDEX = 1,
	CATEGORICAL_NAME = 2
};

enum OneHotField
{
	ONE_HOT_INDEX = 0,
	ONE_HOT_HASHES = 1
};

enum CtrField
{
	CTR_FORMULA = 0,
	CTR_BORDERS = 1
};

enum FormulaField
{
	FORMULA_SOURCE = 0,
	FORMULA_TARGET_BORDER = 1,
	FORMULA_PRIOR_NUMERATOR = 2,
	FORMULA_PRIOR_DENOMINATOR = 3,
	FORMULA_SHIFT = 4,
	FORMULA_SCALE = 5
};

/* What a table of counts counts. A CTR and its table each have a copy. */
enum SourceField
{
	SOURCE_COMBINATION = 0,
	SOURCE_TYPE = 1,
	SOURCE_TARGET = 2 /* which target, cut into classes in which way */
};

enum CombinationField
{
	COMBINATION_CATEGORIES = 0,
	COMBINATION_BORDERS = 1,
	COMBINATION_ONE_HOT = 2
};

enum CountsField
{
	COUNTS_SOURCE = 0,
	COUNTS_BUCKETS = 1,
	COUNTS_RECORDS = 2,
	COUNTS_DENOMINATOR = 3,
	COUNTS_CLASSES = 4
};

/* Write the members "ctrs" and "ctr_data" of CatBoost's JSON. The second reads on in the file. */
void write_ctrs(const Table &model, Transcript &out);
void write_ctr_data(Input &file, Transcript &out);

} // namespace gpf::cbm

#endif
