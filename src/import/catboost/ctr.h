/*
 * What CatBoost's JSON and its .cbm say alike about CTRs.
 */
#ifndef GPF_CTR_H
#define GPF_CTR_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The key of an unused slot in a table of counts. */
#define GPF_CTR_EMPTY_SLOT UINT64_MAX

/* As a .cbm file numbers them. */
typedef enum GpfCtrType
{
	GPF_CTR_BORDERS,
	GPF_CTR_BUCKETS,
	GPF_CTR_BINARIZED_MEAN,
	GPF_CTR_FLOAT_MEAN,
	GPF_CTR_COUNTER,
	GPF_CTR_FREQUENCY
} GpfCtrType;

/* As the JSON names them, and then NULL. */
extern const char *const gpf_ctr_types[];

#ifdef __cplusplus
}
#endif

#endif
