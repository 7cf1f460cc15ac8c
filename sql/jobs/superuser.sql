
-- Since 0.2.0. A scheduler may run every job as a superuser. That must neither run what an ordinary
-- role has written, nor hand that role scores that it could not have made itself.

CREATE FUNCTION gpuforest_internal.is_superuser(role oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT rolsuper FROM pg_roles WHERE oid = role
$$;

-- The owner of the table of scores, if the caller is a superuser and the owner is not. Else NULL.
CREATE FUNCTION gpuforest_internal.ordinary_owner(job gpuforest_internal.job_state) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
	SELECT relowner FROM pg_class
	WHERE oid = relation_of(job.scores) AND is_superuser(job.caller) AND NOT is_superuser(relowner)
$$;

CREATE PROCEDURE gpuforest_internal.refuse_superuser(job gpuforest_internal.job_state, reason text)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
BEGIN
	RAISE insufficient_privilege USING
		MESSAGE = format('a superuser cannot run job "%s", which belongs to role %s', job.name,
			ordinary_owner(job)::regrole),
		DETAIL = reason,
		HINT = 'Run it from a connection of that role.';
END
$$;

-- The table of scores is locked, so nothing can be added to it before the batch ends.
CREATE PROCEDURE gpuforest_internal.check_no_untrusted_code(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	scores pg_class := (SELECT c FROM pg_class AS c WHERE oid = relation_of(job.scores));
BEGIN
	IF ordinary_owner(job) IS NULL THEN
		RETURN;
	ELSIF (SELECT relkind IN ('v', 'f') FROM pg_class WHERE oid = relation_of(job.key)) THEN
		CALL refuse_superuser(job,
			'Its source is a view or a foreign table, which may show a superuser more.');
	ELSIF scores.relchecks > 0 OR scores.relhasrules
		OR EXISTS (SELECT FROM pg_inherits WHERE scores.oid IN (inhrelid, inhparent))
		OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = scores.oid AND NOT is_citus_trigger(tgfoid))
		OR EXISTS (SELECT FROM pg_attrdef WHERE adrelid = scores.oid)
		OR EXISTS (SELECT FROM pg_index
			WHERE indrelid = scores.oid AND coalesce(indexprs, indpred) IS NOT NULL)
		OR EXISTS (SELECT FROM pg_statistic_ext
			WHERE stxrelid = scores.oid AND stxexprs IS NOT NULL)
		OR EXISTS (SELECT FROM pg_type WHERE NOT is_superuser(typowner) AND oid = ANY (
			ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = scores.oid)
			|| (base_type(job.key)).type::oid))
	THEN
		CALL refuse_superuser(job, 'Its table of scores has triggers, rules, checks, defaults, '
			'expressions, types, a parent or a child, whose code would run as a superuser.');
	END IF;
END
$$;

CREATE PROCEDURE gpuforest_internal.check_owner_may_read(job gpuforest_internal.job_state)
LANGUAGE plpgsql SET search_path = pg_catalog, gpuforest_internal, pg_temp AS $$
DECLARE
	owner oid := ordinary_owner(job);
	source pg_class := (SELECT c FROM pg_class AS c WHERE oid = relation_of(job.key));
	models text := (SELECT extnamespace::regnamespace || '.gpuforest_models'
		FROM pg_extension WHERE extname = 'gpuforest');
BEGIN
	IF owner IS NULL THEN
		RETURN;
	ELSIF NOT has_table_privilege(owner, models, 'SELECT') AND has_any_column_privilege(
		owner, holder_of(split_part(job.model, '@', 1)), 'SELECT') IS NOT TRUE
	THEN
		CALL refuse_superuser(job, 'That role may not use its model.');
	ELSIF EXISTS (SELECT FROM pg_attribute
		WHERE attrelid = source.oid AND attnum > 0
			AND (job.features IS NULL OR attname IN (name_of(job.key), name_of(job.features)))
			AND NOT has_column_privilege(owner, attrelid, attnum, 'SELECT'))
	THEN
		CALL refuse_superuser(job, 'That role may not read its source.');
	ELSIF source.relrowsecurity AND NOT (SELECT rolbypassrls FROM pg_roles WHERE oid = owner)
		AND (source.relforcerowsecurity OR NOT pg_has_role(owner, source.relowner, 'USAGE'))
	THEN
		CALL refuse_superuser(job, 'Row security on its source applies to that role.');
	END IF;
END
$$;
