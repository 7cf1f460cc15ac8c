/*
 * The binary formats that are parsed to the same document as their library's JSON. Parsing may call
 * gpf_fail().
 */
#ifndef GPF_BINARY_H
#define GPF_BINARY_H

#include "import/document.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GPF_CBM_MAGIC "CBM1"

/* Splits have no "split_type", and each table of "ctr_data" has an identifier of its own. */
const GpfJson *gpf_parse_cbm(GpfArena *arena, const char *bytes, size_t size);

/* Whether the file is in XGBoost's legacy binary format, or is the start of one that is. */
bool gpf_is_legacy_xgboost(const char *bytes, size_t size);

/* The version of a file from before 1.0 is 0.0.0. A snapshot's configuration is in "config". */
const GpfJson *gpf_parse_legacy_xgboost(GpfArena *arena, const char *bytes, size_t size);

#ifdef __cplusplus
}
#endif

#endif
