/*
 * The arguments of gpuforest_load().
 */
#ifndef GPF_LOAD_OPTIONS_H
#define GPF_LOAD_OPTIONS_H

#include "fmgr.h"

#include "import/import.h"

/* Their positions. */
typedef enum GpfLoadArgument
{
	GPF_LOAD_NAME,
	GPF_LOAD_MODEL,
	GPF_LOAD_ACTIVATE,
	GPF_LOAD_FORCE,
	GPF_LOAD_FEATURE_NAMES,
	GPF_LOAD_CLASS_LABELS,
	GPF_LOAD_MISSING,
	GPF_LOAD_TREES,
	GPF_LOAD_INPUT_PRECISION,
	GPF_LOAD_VOTING,
	GPF_LOAD_UNKNOWN_CATEGORY,
	GPF_LOAD_ARRAY_CATEGORIES,
	GPF_LOAD_COMMENT
} GpfLoadArgument;

/* Those that the reader takes. NULL leaves one unset, and a bad value is an error. */
GpfImportOptions gpf_load_options(FunctionCallInfo fcinfo);

#endif
