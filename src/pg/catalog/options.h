/*
 * The options of gpuforest_load(): the arguments that tell the reader what a file leaves out.
 */
#ifndef GPF_LOAD_OPTIONS_H
#define GPF_LOAD_OPTIONS_H

#include "fmgr.h"

#include "import/import.h"

/* The function's other arguments come before and after them. */
#define GPF_FIRST_OPTION_ARGUMENT 4

typedef struct GpfLoadOptions
{
	GpfImportOptions import; /* for the reader */
	const char *json;		 /* those that were given, as an object to keep with the version */
} GpfLoadOptions;

/* A NULL argument leaves its option unset, and a bad value is an error. */
GpfLoadOptions gpf_load_options(FunctionCallInfo fcinfo);

/*
 * Sets an option to a value that was kept with another version, given as text. Returns false, and
 * sets nothing, for the lists of names: they change no score.
 */
bool gpf_set_load_option(GpfImportOptions *options, const char *name, const char *value);

#endif
