/*
 * The one proof that a Forest is what forest.h says it is. Whatever builds or decodes one runs it,
 * so engines and links check nothing.
 */
#ifndef GPF_VALIDATE_H
#define GPF_VALIDATE_H

#include "forest/forest.h"

/*
 * Each returns NULL if all is well, or else what is wrong, as a clause. They rely only on each
 * array being as long as its count. The head must pass before the trees are looked at.
 */
const char *gpf_head_fault(const GpfHead *head);
const char *gpf_trees_fault(const GpfForest *forest);

bool gpf_is_utf8(const char *text);

#endif
