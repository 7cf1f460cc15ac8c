/*
 * A provider of CustomScans, in place of the extensions that CI lacks. Once the library is loaded:
 *
 * - provider.scan_name has every table scanned by a node of that name. Like a column store, it
 *   fetches only the columns that the planner wanted, and leaves the others NULL.
 * - provider.scan_projects says whether that node declares that it can project.
 * - provider.append_name puts a node of that name above the Append of an inheritance tree.
 * - provider.modify_name puts one above a statement's ModifyTable, if that returns nothing.
 *
 * The last sets up its child only when it first runs.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "nodes/extensible.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;

#define UNUSED_NODE_ID 999

typedef struct ProviderState
{
	CustomScanState custom;
	TupleTableSlot *stored; /* the table's row, with all its columns */
	int eflags;
} ProviderState;

static char *scan_name;
static char *append_name;
static char *modify_name;
static bool scan_projects;

void _PG_init(void);

static CustomScan *
plan_of(const CustomScanState *node)
{
	return (CustomScan *) node->ss.ps.plan;
}

static PlanState *
child_of(CustomScanState *node)
{
	if (node->custom_ps == NIL)
		node->custom_ps =
			list_make1(ExecInitNode(linitial(plan_of(node)->custom_plans), node->ss.ps.state,
									((ProviderState *) node)->eflags));
	return linitial(node->custom_ps);
}

static void
begin_node(CustomScanState *node, EState *estate, int eflags)
{
	ProviderState *state = (ProviderState *) node;
	Relation table = node->ss.ss_currentRelation;

	state->eflags = eflags;
	if (table)
		state->stored = table_slot_create(table, &estate->es_tupleTable);
	else if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) ||
			 IsA(linitial(plan_of(node)->custom_plans), Append))
		child_of(node);
}

static TupleTableSlot *
fetch_from_table(ScanState *scan)
{
	const List *wanted = plan_of((CustomScanState *) scan)->custom_private;
	TupleTableSlot *stored = ((ProviderState *) scan)->stored;
	TupleTableSlot *slot = ExecClearTuple(scan->ss_ScanTupleSlot);

	if (!scan->ss_currentScanDesc)
		scan->ss_currentScanDesc =
			table_beginscan(scan->ss_currentRelation, scan->ps.state->es_snapshot, 0, NULL);
	if (!table_scan_getnextslot(scan->ss_currentScanDesc, ForwardScanDirection, stored))
		return slot;
	slot_getallattrs(stored);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = stored->tts_values[i];
		slot->tts_isnull[i] = stored->tts_isnull[i] ||
							  !(list_member_int(wanted, i + 1) || list_member_int(wanted, 0));
	}
	slot->tts_tid = stored->tts_tid;
	slot->tts_tableOid = stored->tts_tableOid;
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
fetch_from_child(ScanState *scan)
{
	TupleTableSlot *row = ExecProcNode(child_of((CustomScanState *) scan));

	return TupIsNull(row) ? ExecClearTuple(scan->ss_ScanTupleSlot)
						  : ExecCopySlot(scan->ss_ScanTupleSlot, row);
}

static bool
recheck(ScanState *scan, TupleTableSlot *slot)
{
	return true;
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	return ExecScan(&node->ss, node->ss.ss_currentRelation ? fetch_from_table : fetch_from_child,
					recheck);
}

static void
rescan_node(CustomScanState *node)
{
	if (node->ss.ss_currentScanDesc)
		table_rescan(node->ss.ss_currentScanDesc, NULL);
	if (node->custom_ps == NIL)
		return;
	UpdateChangedParamSet(child_of(node), node->ss.ps.chgParam);
	ExecReScan(child_of(node));
}

static void
end_node(CustomScanState *node)
{
	if (node->ss.ss_currentScanDesc)
		table_endscan(node->ss.ss_currentScanDesc);
	if (node->custom_ps != NIL)
		ExecEndNode(child_of(node));
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = "Provider",
											  .BeginCustomScan = begin_node,
											  .ExecCustomScan = next_row,
											  .ReScanCustomScan = rescan_node,
											  .EndCustomScan = end_node};
	ProviderState *state = (ProviderState *) newNode(sizeof(ProviderState), T_CustomScanState);

	state->custom.methods = &methods;
	return (Node *) state;
}

/* The methods are not registered, so the node cannot be sent to a parallel worker. */
static CustomScan *
make_node(const char *name, List *children)
{
	CustomScanMethods *methods = MemoryContextAlloc(TopMemoryContext, sizeof(CustomScanMethods));
	CustomScan *node = makeNode(CustomScan);

	*methods = (CustomScanMethods){MemoryContextStrdup(TopMemoryContext, name), create_state};
	node->methods = methods;
	node->custom_plans = children;
	return node;
}

static Plan *
plan_path(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *node = make_node(children ? append_name : scan_name, children);
	Bitmapset *wanted = NULL;

	node->flags = path->flags;
	node->scan.plan.targetlist = tlist;
	if (children)
	{
		node->custom_scan_tlist = copyObject(((Plan *) linitial(children))->targetlist);
		return &node->scan.plan;
	}
	node->scan.scanrelid = rel->relid;
	node->scan.plan.qual = extract_actual_clauses(clauses, false);
	pull_varattnos((Node *) list_make2(rel->reltarget->exprs, node->scan.plan.qual), rel->relid,
				   &wanted);
	for (int bit = -1; (bit = bms_next_member(wanted, bit)) >= 0;)
		node->custom_private =
			lappend_int(node->custom_private, bit + FirstLowInvalidHeapAttributeNumber);
	return &node->scan.plan;
}

/* Leaves the relation with one path, which has the estimates of `like`. */
static CustomPath *
replace_paths(RelOptInfo *rel, const Path *like)
{
	static const CustomPathMethods methods = {.CustomName = "Provider",
											  .PlanCustomPath = plan_path};
	CustomPath *path = makeNode(CustomPath);

	path->path = *like;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.parallel_safe = false;
	path->methods = &methods;
	rel->pathlist = list_make1(path);
	rel->partial_pathlist = NIL;
	return path;
}

static void
set_paths(PlannerInfo *root, RelOptInfo *rel, Index number, RangeTblEntry *table)
{
	if (table->rtekind != RTE_RELATION || table->relkind != RELKIND_RELATION || IS_DUMMY_REL(rel))
		return;
	if (!table->inh && *scan_name)
		replace_paths(rel, create_seqscan_path(root, rel, rel->lateral_relids, 0))->flags =
			scan_projects ? CUSTOMPATH_SUPPORT_PROJECTION : 0;
	if (table->inh && *append_name && root->parse->commandType != CMD_UPDATE &&
		root->parse->commandType != CMD_DELETE)
	{
		Path *append = get_cheapest_path_for_pathkeys(rel->pathlist, NIL, rel->lateral_relids,
													  TOTAL_COST, false);

		replace_paths(rel, append)->custom_paths = list_make1(append);
	}
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	PlannedStmt *statement = standard_planner(query, text, options, params);

	if (*modify_name && IsA(statement->planTree, ModifyTable) && !statement->hasReturning)
	{
		statement->planTree = &make_node(modify_name, list_make1(statement->planTree))->scan.plan;
		statement->planTree->plan_node_id = UNUSED_NODE_ID;
	}
	return statement;
}

static void
define_name(const char *setting, char **name)
{
	DefineCustomStringVariable(setting, "Names a node.", NULL, name, "", PGC_USERSET, 0, NULL, NULL,
							   NULL);
}

void
_PG_init(void)
{
	define_name("provider.scan_name", &scan_name);
	define_name("provider.append_name", &append_name);
	define_name("provider.modify_name", &modify_name);
	DefineCustomBoolVariable("provider.scan_projects", "Lets the scan project.", NULL,
							 &scan_projects, true, PGC_USERSET, 0, NULL, NULL, NULL);
	set_rel_pathlist_hook = set_paths;
	planner_hook = plan_statement;
}
