/*
 * Works out the effects of an expression. Whatever is not recognised counts as GPF_UNLISTED.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "pg/plan/plan.h"

typedef struct EffectsWalk
{
	GpfRewrite *rewrite;
	bool enters_aggregates;
	GpfEffects effects;
} EffectsWalk;

/* An aggregate is always marked immutable, whatever the functions that make it up. */
static GpfEffects
aggregate_effects(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	GpfEffects effects = GPF_UNLISTED;

	if (!tuple)
		return effects;

	Form_pg_aggregate aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid parts[] = {aggregate->aggtransfn,  aggregate->aggfinalfn,	  aggregate->aggcombinefn,
				   aggregate->aggmtransfn, aggregate->aggminvtransfn, aggregate->aggmfinalfn};

	ReleaseSysCache(tuple);
	for (size_t i = 0; i < lengthof(parts); i++)
		effects |= OidIsValid(parts[i]) ? gpf_function_effects(parts[i]) : 0;
	return effects;
}

static GpfEffects
domain_effects(GpfRewrite *rewrite, Oid domain)
{
	DomainConstraintRef *constraints = palloc(sizeof(DomainConstraintRef));
	GpfEffects effects = GPF_UNLISTED;
	ListCell *cell;

	InitDomainConstraintRef(domain, constraints, CurrentMemoryContext, false);
	foreach (cell, constraints->constraints)
	{
		Node *check = (Node *) lfirst_node(DomainConstraintState, cell)->check_expr;

		effects |= gpf_expression_effects(rewrite, check);
	}
	return effects;
}

static GpfEffects
param_effects(GpfRewrite *rewrite, const Param *param)
{
	if (param->paramkind != PARAM_EXEC || param->paramid >= rewrite->n_params ||
		rewrite->initplan_of_param[param->paramid] == 0)
		return 0;
	return GPF_RUNS_INITPLAN |
		   (gpf_subplan_effects(rewrite, rewrite->initplan_of_param[param->paramid]) &
			~GPF_CAN_FAIL);
}

/* GREATEST and LEAST compare with the type's own function, which for a container could be any. */
static GpfEffects
min_max_effects(Oid type)
{
	Oid compare = lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc;

	if (type == NUMERICOID)
		return 0;
	return compare < FirstGenbkiObjectId && OidIsValid(compare) && get_func_leakproof(compare)
			   ? 0
			   : GPF_UNLISTED;
}

/*
 * Other types bring subscripting code of their own. A slice or an element is NULL if it is absent.
 */
static GpfEffects
subscript_effects(const SubscriptingRef *subscript)
{
	return !subscript->refassgnexpr && (type_is_array(subscript->refcontainertype) ||
										subscript->refcontainertype == JSONBOID)
			   ? 0
			   : GPF_UNLISTED;
}

/* Apart from its operands, and the functions that check_functions_in_node() reports. */
static GpfEffects
own_effects(GpfRewrite *rewrite, const Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_RangeTblFunction:
		case T_Var:
		case T_Const:
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
		case T_RowCompareExpr:
		case T_BoolExpr:
		case T_RelabelType:
		case T_CoerceViaIO:
		case T_ArrayCoerceExpr:
		case T_ConvertRowtypeExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_RowExpr:
		case T_FieldSelect:
		case T_NullTest:
		case T_BooleanTest:
			return 0;
		case T_SQLValueFunction:
			return GPF_READS_SETTINGS;
		case T_ArrayExpr:
			return ((const ArrayExpr *) node)->multidims ? GPF_RAISES : 0;
		case T_MinMaxExpr:
			return min_max_effects(exprType(node));
		case T_SubscriptingRef:
			return subscript_effects((const SubscriptingRef *) node);
		case T_Param:
			return param_effects(rewrite, (const Param *) node);
		case T_SubPlan:
			return GPF_UNLISTED | gpf_subplan_effects(rewrite, ((const SubPlan *) node)->plan_id);
		case T_NextValueExpr:
			return GPF_UNLISTED | GPF_READS_SEQUENCES | GPF_WRITES_SEQUENCES;
		case T_CoerceToDomain:
			return domain_effects(rewrite, exprType(node));
		case T_Aggref:
			return aggregate_effects(((const Aggref *) node)->aggfnoid);
		case T_WindowFunc:
			return aggregate_effects(((const WindowFunc *) node)->winfnoid);
		default:
			return GPF_UNLISTED | GPF_READS_SETTINGS;
	}
}

static bool
add_function_effects(Oid function, void *walk)
{
	((EffectsWalk *) walk)->effects |= gpf_function_effects(function);
	return false;
}

static bool
add_effects(Node *node, EffectsWalk *walk)
{
	if (!node || IsA(node, Var) || (!walk->enters_aggregates && gpf_is_leaf_expression(node)))
		return false;
	walk->effects |= own_effects(walk->rewrite, node);
	check_functions_in_node(node, add_function_effects, walk);
	return expression_tree_walker(node, add_effects, walk);
}

static GpfEffects
walk_effects(Node *expression, EffectsWalk walk)
{
	CHECK_FOR_INTERRUPTS();
	add_effects(expression, &walk);
	return walk.effects;
}

GpfEffects
gpf_expression_effects(GpfRewrite *rewrite, Node *expression)
{
	return walk_effects(expression, (EffectsWalk){rewrite, false});
}

GpfEffects
gpf_effects_with_aggregates(GpfRewrite *rewrite, Node *expression)
{
	return walk_effects(expression, (EffectsWalk){rewrite, true});
}
