"""Tables as analysts have them: any numeric type, any encoding, long names, dropped columns."""

import numpy as np
import psycopg
import pytest
from psycopg import sql

from support.corpus import FIXTURES, Case, cases_in, create_table, fixture_cases
from support.database import Database, raises
from support.models import Split, plain_model

INTEGER_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
TYPES = [*INTEGER_BITS, "real", "float8", "numeric"]


def rows_that_fit(sheet, kind):
    """Which rows a column of that type holds exactly."""
    values = np.nan_to_num(sheet.numbers())
    if kind in INTEGER_BITS:
        exact = (values == np.round(values)) & (np.abs(values) < 2.0 ** (INTEGER_BITS[kind] - 1))
    else:
        exact = values == values.astype(np.float32 if kind == "real" else np.float64)
    return exact.all(axis=1)


def check_form(conn, case, table, features, ids=None):
    query = f"SELECT gpuforest_predict_all('m', {features}) FROM {table} ORDER BY id"
    for batching in ("off", "on"):
        conn.set({"gpuforest.enable_batching": batching})
        case.check_outputs(conn, query, ids)


@pytest.mark.parametrize("case", fixture_cases(lambda case: "categories" not in case.facts))
def test_every_numeric_type_gives_the_librarys_answer(case, device_conn):
    conn = device_conn
    case.load(conn)
    sheet = case.sheet("rows")
    create_table(conn, "written", sheet, dict.fromkeys(sheet.names, "text"))
    names = [sql.Identifier(name).as_string(conn) for name in sheet.names]
    for kind in TYPES:
        ids = np.array(sheet.ids)[rows_that_fit(sheet, kind)].tolist()
        assert len(ids) >= 8
        columns = ", ".join(f"{name}::numeric::{kind} AS {name}" for name in names)
        conn.execute(f"CREATE TABLE t AS SELECT id, {columns} FROM written WHERE id IN {(*ids,)}")
        array = f"ARRAY[{', '.join(names)}]"
        conn.execute(f"ALTER TABLE t ADD stored {kind}[]; UPDATE t SET stored = {array}")
        forms = ["t", array, "stored"]
        # to_jsonb writes a real with the fewest digits, and those are another float8.
        for features in forms if kind == "real" else [*forms, "to_jsonb(t)"]:
            check_form(conn, case, "t", features, ids)
        conn.execute("DROP TABLE t")


@pytest.mark.parametrize("encoding", ["LATIN1", "EUC_JP", "SQL_ASCII"])
def test_names_outside_ascii_work_in_any_encoding(server, encoding):
    """The fixtures also have a Japanese category, which LATIN1 can neither store nor be hurt by."""
    with Database.create(f"ENCODING {encoding} LOCALE 'C'") as db:
        conn = db.connect()
        for case in cases_in(FIXTURES):
            sheet = case.sheet("rows_named") or case.sheet("rows")
            if encoding == "LATIN1":
                kept = [i for i, cells in enumerate(sheet.cells) if "日本" not in cells]
                sheet.ids, sheet.cells = (
                    [sheet.ids[i] for i in kept],
                    [sheet.cells[i] for i in kept],
                )
            with conn.transaction(force_rollback=True):
                case.load(conn)
                create_table(
                    conn, "t", sheet, dict.fromkeys(case.facts.get("categories", []), "text")
                )
                check_form(conn, case, "t", "t", sheet.ids)
                check_form(conn, case, "t", "to_jsonb(t)", sheet.ids)
                if case.classes:
                    labels = dict(zip(case.expected.ids, case.expected.text("label"), strict=True))
                    got = conn.column("SELECT gpuforest_predict_class('m', t) FROM t ORDER BY id")
                    assert got == [labels[number] for number in sheet.ids]


def test_a_model_whose_names_the_database_cannot_spell_scores_arrays(server):
    with Database.create("ENCODING LATIN1 LOCALE 'C'") as db:
        conn = db.connect()
        conn.load("m", plain_model(Split(0, 5, 1, 2), feature_names=["金額"]).encode())
        assert conn.value("SELECT gpuforest_predict('m', ARRAY[7])") == 2
        with raises("42703"):
            conn.value("SELECT gpuforest_predict('m', t) FROM (SELECT 7 AS amount) t")


# The server cuts a column's name at 63 bytes, which for the second falls within a character.
@pytest.mark.parametrize("name", ["n" * 63 + "_per_day", "é" * 40])
def test_a_feature_name_may_be_longer_than_a_columns(name, device_conn):
    conn = device_conn
    conn.load("m", plain_model(Split(1, 500, 1, 2), feature_names=["id", name]))
    conn.execute(f'CREATE TABLE t AS SELECT id, id AS "{name}" FROM generate_series(1, 1000) id')
    whole = f"jsonb_build_object('id', id, '{name}', id)"
    for features in ("t", "to_jsonb(t)", whole):
        scores = conn.column(f"SELECT gpuforest_predict('m', {features}) FROM t ORDER BY id")
        assert scores == [1] * 500 + [2] * 500


def test_two_long_names_never_share_a_column(cpu_conn):
    stem = "n" * 63
    cpu_conn.load("m", plain_model(Split(1, 5, 1, 2), feature_names=[f"{stem}_a", f"{stem}_b"]))
    with pytest.raises(psycopg.ProgrammingError):
        cpu_conn.value(f"SELECT gpuforest_predict('m', t) FROM (SELECT 7 AS {stem}_a) t")
    both = f"jsonb_build_object('{stem}_a', 1, '{stem}_b', 7)"
    assert cpu_conn.value(f"SELECT gpuforest_predict('m', {both})") == 2


def test_dropped_and_added_columns(device_conn):
    conn, case = device_conn, Case(FIXTURES / "xgboost-binary")
    case.load(conn)
    case.create_tables(conn)
    conn.execute(
        """
        CREATE TABLE t AS SELECT 'a'::text AS first, *, hour AS saved, 1 AS last FROM by_row;
        ALTER TABLE t DROP first, DROP hour, DROP last, ADD extra text DEFAULT 'unread';
        ALTER TABLE t RENAME saved TO hour;
        PREPARE scores AS SELECT gpuforest_predict_all('m', t) FROM t ORDER BY id
        """
    )
    check_form(conn, case, "t", "t")
    case.check_outputs(conn, "EXECUTE scores")

    conn.execute("ALTER TABLE t DROP amount")
    with raises("42703", match="amount"):
        conn.execute("EXECUTE scores")
    conn.execute("ALTER TABLE t ADD amount float8")
    conn.execute("UPDATE t SET amount = by_row.amount FROM by_row WHERE t.id = by_row.id")
    case.check_outputs(conn, "EXECUTE scores")


def test_a_column_added_with_a_default_is_read_from_rows_that_predate_it(device_conn):
    conn = device_conn
    conn.load("m", plain_model(Split(1, 5, 1, 2, missing_left=True), feature_names=["id", "x"]))
    conn.execute("CREATE TABLE t AS SELECT id FROM generate_series(1, 1000) id")
    conn.execute("ALTER TABLE t ADD x float8 DEFAULT 7")
    for features in ("t", "ARRAY[id, x]"):
        assert conn.value(f"SELECT sum(gpuforest_predict('m', {features})) FROM t") == 2000
