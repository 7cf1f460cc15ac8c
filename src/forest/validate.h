/*
 * The one proof that a Forest is what forest.h says it is. Whatever builds or decodes one runs it,
 * so engines check nothing.
 */
#ifndef GPF_FOREST_VALIDATE_H
#define GPF_FOREST_VALIDATE_H

#include "forest/forest.h"
#include "model/validate.h"

/* As gpf_head_fault(), which the forest's head must have passed. */
const char *gpf_trees_fault(const GpfForest *forest);

#endif
