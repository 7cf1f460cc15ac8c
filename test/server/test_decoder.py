"""The decoder gives the server's own values, to the bit, on random tables of every type.

A probe model has a tree for each feature, which finds the value among those that the server's casts
give for that column. Its margins are then the values' ranks, or NOT_FOUND if a bit differs.
"""

import itertools
import json
import math
import random

import numpy as np
import pytest

from support.batching import agreed_outcome, rows_scored
from support.database import Database, raises
from support.models import Split, random_model, tree
from support.pages import FIRST_ROWS, agreed_with_pages, assert_scored_from_pages, sent_as_pages

NOT_FOUND, MISSING = -1, -2
NAMES = ["", "a", "ab", "abc", "abd", "web", "four", "seven-7", "eight-88", "sixteen-sixteen!"]
NAMES += ["sixteen-sixteen!?", "a long name, one of two, that differ within", "é", "größer"]
NAMES += ["a long name, two of two, that differ within"]
LONG_NAMES = ["x" * 200, "y" * 9000, random.Random(0).randbytes(6000).hex()]
TYPES = f"""
    CREATE TYPE label AS ENUM ({", ".join(f"'{name}'" for name in NAMES)});
    CREATE DOMAIN price AS numeric(14, 2);
    CREATE DOMAIN tag AS varchar(50);
"""


def numeric(rng):
    whole = "".join(rng.choices("0123456789", k=rng.choice([0, 0, 1, 2, 4, 5, 8, 9, 13, 17, 30])))
    fraction = "".join(rng.choices("0123456789", k=rng.choice([0, 0, 1, 2, 4, 6, 9, 16, 20, 45])))
    zeros = "0" * rng.choice([0, 0, 0, 3, 8, 14, 22, 70])
    text = rng.choice([f"{whole}{zeros}.{fraction}", f"{whole}.{zeros}{fraction}"])
    return rng.choice(["0", "-0"]) + text


def near_a_tie(rng):
    """A whole number on or next to the midpoint of two float8s, perhaps with a late fraction."""
    midpoint = (2 * rng.getrandbits(52) + 2**53 + 1) << rng.randrange(50)
    return f"{midpoint + rng.choice([-1, 0, 0, 1])}{rng.choice(['', '.0001', '.000000000001'])}"


def a_float(rng):
    return repr(rng.gauss(0, 1) * 10.0 ** rng.choice([0, 0, 0, -3, -9, -20, 6, 20]))


def an_integer(bits):
    return lambda rng: str(rng.choice([1, -1]) * rng.getrandbits(rng.choice([3, bits])))


NUMBERS = {
    "smallint": an_integer(15),
    "integer": an_integer(31),
    "bigint": an_integer(63),
    "real": a_float,
    "float8": lambda rng: rng.choice([a_float(rng)] * 8 + ["NaN", "-Infinity"]),
    "boolean": lambda rng: rng.choice("tf"),
    "numeric": lambda rng: rng.choice([numeric(rng)] * 6 + [a_float(rng), "NaN", "Infinity"]),
    "price": lambda rng: f"{rng.randrange(-(10 ** rng.randrange(14)), 10**4) / 100:.2f}",
}
CATEGORIES = {
    "text": NAMES + LONG_NAMES,
    "varchar": NAMES,
    "char(48)": NAMES,
    "label": NAMES,
    "tag": NAMES,
    "name": NAMES,
    "int2": ["1", "2", "300"],
    "uuid": [f"00000000-0000-0000-0000-00000000000{digit}" for digit in "123"],
    "date": ["2026-01-01", "2026-01-02"],
}
BYSTANDERS = {
    "bytea": ["", "\\x00", "\\x" + "ab" * 200, LONG_NAMES[2]],
    "interval": ["1 day"],
    "macaddr": ["08:00:2b:01:02:03"],
    '"char"': ["x"],
    "float8[]": ["{}", "{1}", "{" + "1," * 40 + "2}"],
}


def search(feature, values, first=0):
    """A tree whose leaf is the value's position among these, which ascend."""
    if not values:
        return NOT_FOUND
    middle = len(values) // 2
    value = values[middle]
    below = search(feature, values[:middle], first)
    if value > -math.inf:
        below = Split(feature, math.nextafter(value, -math.inf), below, first + middle)
    else:
        below = first + middle
    above = search(feature, values[middle + 1 :], first + middle + 1)
    return Split(feature, value, below, above)


def probe(columns, **keys):
    """The model for columns of expected numbers, and the margins that it must give for each row."""
    roots, margins = [], []
    for feature, column in enumerate(columns):
        values = sorted({value for value in column if value == value})
        ranks = {value: rank for rank, value in enumerate(values)}
        roots.append(Split(feature, math.inf, search(feature, values), MISSING))
        margins.append([ranks.get(value, MISSING) for value in column])
    trees = [tree(root) | {"output": output} for output, root in enumerate(roots)]
    model = json.dumps({"format": "gpuforest", "n_features": len(columns), "trees": trees, **keys})
    return model, [list(row) for row in zip(*margins, strict=True)]


def as_numbers(column, is_float32=False):
    numbers = np.array([math.nan if value is None else value for value in column])
    with np.errstate(over="ignore"):
        return (numbers.astype(np.float32) if is_float32 else numbers).tolist()


def assert_margins(conn, features, source, expected):
    query = f"SELECT id, gpuforest_predict_margin('probe', {features}) FROM {source}"
    for batching in ("on", "off"):
        conn.set({"gpuforest.enable_batching": batching})
        assert [margins for _, margins in sorted(conn.rows(query))] == expected, (batching, query)
    conn.set({"gpuforest.enable_batching": "on"})
    assert sum(rows_scored(conn, query)) == len(expected), query


def margins_from_pages(conn, features, source, expected):
    """Checks them, and returns the number of rows that the GPU decoded."""
    query = f"SELECT id, gpuforest_predict_margin('probe', {features}) FROM {source}"
    with conn.transaction():
        conn.execute("SET LOCAL gpuforest.send = pages")
        assert [margins for _, margins in sorted(conn.rows(query))] == expected, query
    sent = sent_as_pages(conn, query)
    assert sum(sent) == len(expected), query
    return sent.copied


class Table:
    """Random columns and rows, with columns dropped and added between the rows."""

    def __init__(self, conn, rng, width, without=()):
        self.conn, self.rng = conn, rng
        self.columns = {}
        kinds = [*NUMBERS, *CATEGORIES, *BYSTANDERS] if width < 100 else [*NUMBERS, "label"]
        self.kinds = [kind for kind in kinds if kind not in without]
        self.least_nulls = 0 if width < 100 else 0.8
        self.count = self.n_rows = 0
        first = ", ".join(
            self.new_column(rng.choice(list(NUMBERS)) if i == 0 else None) for i in range(width)
        )
        conn.execute(f"CREATE TABLE t (id integer, {first})")
        for _ in range(3):
            self.insert(rng.randrange(20, 90) if width < 100 else 5)
            if len(self.columns) > 1:
                dropped = rng.choice(list(self.columns)[1:])
                conn.execute(f"ALTER TABLE t DROP {dropped}")
                del self.columns[dropped]
            added = self.new_column()
            default = self.draw(list(self.columns)[-1])
            literal = "NULL" if default is None else f"'{default}'"
            conn.execute(f"ALTER TABLE t ADD {added} DEFAULT {literal}")
        self.insert(20 if width < 100 else 5)

        # A wide table that is thought to have few rows gets no batch node.
        conn.execute(
            "UPDATE pg_class SET reltuples = 10000, relpages = 1 WHERE oid = 't'::regclass"
        )

    def new_column(self, kind=None):
        self.count += 1
        kind = kind or self.rng.choice(self.kinds)
        nulls = max(self.least_nulls, self.rng.choice([0, 0, 0, 0.05, 0.5, 1]))
        self.columns[f"c{self.count}"] = kind, nulls
        return f"c{self.count} {kind}"

    def draw(self, name):
        kind, nulls = self.columns[name]
        if self.rng.random() < nulls:
            return None
        if kind in NUMBERS:
            return NUMBERS[kind](self.rng)
        return self.rng.choice((CATEGORIES | BYSTANDERS)[kind])

    def insert(self, count):
        with self.conn.cursor().copy("COPY t FROM STDIN") as copy:
            for _ in range(count):
                self.n_rows += 1
                copy.write_row([self.n_rows, *map(self.draw, self.columns)])

    def features(self):
        names = [name for name, (kind, _) in self.columns.items() if kind not in BYSTANDERS]
        return self.rng.sample(names, len(names))

    def expected(self, names, is_float32):
        """Each column's numbers, by the server's own deforming and casts."""
        casts = {"boolean": "integer::float8", "bigint": "real::float8" if is_float32 else "float8"}
        kinds = [self.columns[name][0] for name in names]
        values = [
            f"{name}::{'text' if kind in CATEGORIES else casts.get(kind, 'float8')}"
            for name, kind in zip(names, kinds, strict=True)
        ]
        rows = self.conn.rows(f"SELECT {', '.join(values)} FROM t ORDER BY id")
        columns = []
        for kind, column in zip(kinds, zip(*rows, strict=True), strict=True):
            codes = {name: code for code, name in enumerate(CATEGORIES.get(kind, []))}
            columns.append(as_numbers([codes.get(value, value) for value in column], is_float32))
        return columns

    def load_probe(self, names, is_float32):
        """Returns the margins that it must give."""
        model, expected = probe(
            self.expected(names, is_float32),
            feature_names=names,
            category_names=[CATEGORIES.get(self.columns[name][0]) for name in names],
            input_precision="float32" if is_float32 else "float64",
        )
        self.conn.load("probe", model, force=True)
        return expected


@pytest.mark.parametrize(
    ("seed", "width"), list(enumerate([1, 2, 3, 7, 8, 9, 20, 33, 63, 64, 65, 72, 73, 130, 1596]))
)
def test_random_tables(device_conn, seed, width):
    conn, rng = device_conn, random.Random(seed)
    conn.execute(TYPES)
    conn.set({"jit": "off", "max_parallel_workers_per_gather": 0})
    table = Table(conn, rng, width)
    names = table.features()
    expected = table.load_probe(names, is_float32=seed % 2 == 0)
    assert_margins(conn, "t", "t", expected)
    assert_margins(conn, "t", "t WHERE id % 3 = 1", expected[::3])
    assert_margins(conn, "t", "t WHERE id > 4", expected[4:])
    assert_margins(conn, "s", "(SELECT * FROM t OFFSET 0) s", expected)
    assert_margins(conn, "r", "(SELECT id, t AS r FROM t OFFSET 0) s", expected)

    # The columns that are returned beside a score wait for it, one by one or as a whole tuple.
    for columns in ("*", ", ".join(names[::-1]), ", ".join(names[:3])):
        query = f"SELECT {columns}, gpuforest_predict_margin('probe', t) FROM t WHERE id % 5 <> 1"
        assert agreed_outcome(conn, query).rows


@pytest.mark.parametrize(
    ("seed", "width"), list(enumerate([1, 2, 3, 7, 8, 9, 20, 33, 64, 130, 1596]))
)
def test_random_tables_as_pages(gpu_conn, seed, width):
    """A date's text depends on settings, so a model that reads one is sent rows."""
    conn, rng = gpu_conn, random.Random(seed)
    conn.execute(TYPES)
    table = Table(conn, rng, width, without=["date"])
    table.insert(100 if width < 100 else 20)
    names = table.features()

    # One unusual value declines its tuple, and so does a category that no earlier batch had. So
    # there is a second pass with fewer features and smaller batches.
    usual = [name for name in names if table.columns[name][0] not in ("numeric", "text")]
    decoded = 0
    for features, batch_rows in (names, 10000), (usual[:40] or names, 20):
        conn.set({"gpuforest.batch_rows": batch_rows})
        expected = table.load_probe(features, is_float32=seed % 2 == 0)
        decoded += margins_from_pages(conn, "t", "t", expected)
        margins_from_pages(conn, "t", "t WHERE id > 4", expected[4:])
    assert decoded > 0, table.columns
    for columns in ("*", ", ".join(names[:3])):
        query = f"SELECT {columns}, gpuforest_predict_margin('probe', t) FROM t"
        assert agreed_with_pages(conn, query).rows


@pytest.mark.parametrize("draw", [numeric, near_a_tie, a_float], ids=lambda draw: draw.__name__)
def test_numerics_in_pages(gpu_conn, draw):
    rng = random.Random(1)
    gpu_conn.execute(
        """CREATE TABLE t AS SELECT id, x, ARRAY[x] AS xs
        FROM unnest(%s::numeric[]) WITH ORDINALITY AS given (x, id)""",
        [[draw(rng) for _ in range(2000)]],
    )
    model, expected = probe(
        [gpu_conn.column("SELECT x::float8 FROM t ORDER BY id")], feature_names=["x"]
    )
    gpu_conn.load("probe", model)
    for features in ("t", "xs", "ARRAY[x]::float8[]"):
        assert margins_from_pages(gpu_conn, features, "t", expected) > 0


@pytest.mark.parametrize("draw", [numeric, near_a_tie, a_float], ids=lambda draw: draw.__name__)
def test_numerics_of_every_scale_and_length(cpu_conn, draw):
    rng = random.Random(1)
    cpu_conn.execute(
        """CREATE TABLE t AS SELECT id, x, ARRAY[x] AS xs, jsonb_build_object('x', x) AS object
        FROM unnest(%s::numeric[]) WITH ORDINALITY AS given (x, id)""",
        [[draw(rng) for _ in range(5000)]],
    )
    model, expected = probe(
        [cpu_conn.column("SELECT x::float8 FROM t ORDER BY id")], feature_names=["x"]
    )
    cpu_conn.load("probe", model)
    for features in ("t", "xs", "object", "jsonb_build_array(x)", "ARRAY[x]::float8[]"):
        assert_margins(cpu_conn, features, "t", expected)


def load_arrays(conn, kind, precision, rows):
    """Makes the table and its probe, and returns the margins that it must give."""
    conn.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (id integer, xs {kind}[])")
    with conn.cursor().copy("COPY t FROM STDIN") as copy:
        for row in enumerate(rows):
            copy.write_row(row)
    is_float32 = precision == "float32"
    via = {"boolean": "integer[]::", "bigint": "real[]::" if is_float32 else ""}.get(kind, "")
    cast = conn.column(f"SELECT xs::{via}float8[] FROM t ORDER BY id")
    columns = [as_numbers(column, is_float32) for column in zip(*cast, strict=True)]
    model, expected = probe(columns, input_precision=precision)
    conn.load("probe", model, force=True)
    return expected


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("kind", NUMBERS)
def test_arrays_of_numbers(cpu_conn, kind, precision):
    """Short, long, compressed and toasted, with and without NULLs."""
    rng = random.Random(2)
    cpu_conn.execute(TYPES)
    for width in (1, 7, 33, 700):
        pool = [NUMBERS[kind](rng) for _ in range(3)]
        rows = [rng.choices(pool + [None] * (row % 2), k=width) for row in range(8)]
        assert_margins(cpu_conn, "xs", "t", load_arrays(cpu_conn, kind, precision, rows))


@pytest.mark.parametrize("kind", NUMBERS)
def test_arrays_in_pages(gpu_conn, kind):
    """With length words of one byte and of four, with and without NULLs."""
    rng = random.Random(2)
    gpu_conn.execute(TYPES)
    for width, precision in itertools.product((1, 7, 33), ("float32", "float64")):
        pool = ["t" if kind == "boolean" else "1", *(NUMBERS[kind](rng) for _ in range(4))]
        rows = [rng.choices(pool[: 1 + row % 5] + [None] * (row % 2), k=width) for row in range(60)]
        expected = load_arrays(gpu_conn, kind, precision, rows)
        decoded = margins_from_pages(gpu_conn, "xs", "t", expected)
        assert decoded > 0 if kind == "numeric" else decoded == len(rows) - FIRST_ROWS


def test_a_cast_that_is_read_past_still_rounds_and_raises(cpu_conn):
    twice_rounded = 2**60 + 2**36 + 1
    once = 2.0**60 + 2**37
    model, _ = probe([[2.0**60, once], [1.0, 1.0]], input_precision="float32")
    cpu_conn.load("probe", model)
    cpu_conn.execute(f"CREATE TABLE t AS SELECT 1 AS id, {twice_rounded} AS big, 1.0 AS n")
    assert_margins(cpu_conn, "ARRAY[big, id]", "t", [[1, 0]])
    assert_margins(cpu_conn, "ARRAY[big, n]", "t", [[0, 0]])
    assert_margins(cpu_conn, "ARRAY[big, n]::float8[]", "t", [[0, 0]])
    for beyond in ("1e400", "1e-400"):
        cpu_conn.execute(f"UPDATE t SET n = {beyond}")
        query = "SELECT gpuforest_predict_margin('probe', ARRAY[big, n]::float8[]) FROM t"
        assert agreed_outcome(cpu_conn, query).error[0] == "22003"


def test_objects_with_many_sets_of_keys(cpu_conn):
    model, expected = probe([[float(i) for i in range(500)]], feature_names=["x"])
    cpu_conn.load("probe", model)
    cpu_conn.execute("""
        CREATE TABLE t AS SELECT id, CASE WHEN id % 7 = 0 THEN jsonb_build_array(id) ELSE
            jsonb_build_object('x', id, chr(97 + id % 23), 'other', 'k' || id % 3, '[1]'::jsonb)
        END AS f FROM generate_series(0, 499) AS id""")
    assert_margins(cpu_conn, "f", "t", expected)


def test_objects_whose_keys_differ_only_in_their_letters(cpu_conn):
    model, expected = probe([[1.0, 2.0]], feature_names=["m"])
    cpu_conn.load("probe", model)
    cpu_conn.execute("""CREATE TABLE t (id, f) AS
        VALUES (1, '{"a": 9, "m": 1}'::jsonb), (2, '{"m": 2, "z": 9}')""")
    assert_margins(cpu_conn, "f", "t", expected)


def test_more_categories_than_can_be_remembered(cpu_conn):
    names = [f"merchant number {i:09}" for i in range(3000)]
    model, expected = probe(
        [[float(i) for i in range(3000)]], feature_names=["x"], category_names=[names]
    )
    cpu_conn.load("probe", model)
    cpu_conn.execute(
        "CREATE TABLE t AS SELECT * FROM unnest(%s::text[]) WITH ORDINALITY AS n (x, id)",
        [names * 2],
    )
    with cpu_conn.transaction():
        cpu_conn.execute("SET LOCAL gpuforest.batch_memory = '128kB'")
        assert_margins(cpu_conn, "t", "t", expected * 2)


@pytest.mark.parametrize(("encoding", "invalid"), [("WIN1252", r"\x81"), ("SQL_ASCII", r"\xff")])
def test_text_with_no_utf8_form_is_an_unknown_category(server, encoding, invalid):
    with Database.create(f"ENCODING '{encoding}' LOCALE 'C'") as db:
        conn = db.connect("cpu")
        model, _ = probe([[0.0, 1.0]], feature_names=["x"], category_names=[["a", "größer"]])
        conn.load("probe", model.encode())
        conn.execute(
            f"""CREATE TABLE t (id, x) AS
            VALUES (1, 'größer'), (2, 'a'), (3, E'{invalid}'), (4, 'größer')"""
        )
        assert conn.column("SELECT gpuforest_try_predict('probe', t) FROM t") == [1, 0, None, 1]
        guarded = "SELECT CASE WHEN id <> 3 THEN gpuforest_predict('probe', t) END FROM t"
        assert agreed_outcome(conn, guarded).error is None


def test_a_vector_is_an_array(conn):
    if not conn.rows("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("pgvector is not installed")
    conn.execute("CREATE EXTENSION vector; CREATE DOMAIN embedding AS vector")
    for width in (3, 40, 900):
        conn.load(f"m{width}", random_model(width))
        conn.execute(f"""
            CREATE TABLE t{width} AS SELECT v, v::embedding AS e FROM generate_series(1, 50) AS id,
            LATERAL (SELECT array_agg(random())::vector AS v
                FROM generate_series(1, {width}) WHERE id > 0) s""")
        query = f"SELECT gpuforest_predict('m{width}', {{}}) FROM t{width}"
        expected = agreed_outcome(conn, query.format("v::real[]"))
        assert expected.error is None
        assert agreed_outcome(conn, query.format("v")) == expected
        assert agreed_outcome(conn, query.format("e")) == expected
        assert rows_scored(conn, query.format("v")) == [50]
    with raises("22023", match="expects 3 features, not 40"):
        conn.rows("SELECT gpuforest_predict('m3', v) FROM t40")


def test_vectors_in_pages(gpu_conn):
    if not gpu_conn.rows("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("pgvector is not installed")
    gpu_conn.execute("CREATE EXTENSION vector; CREATE DOMAIN embedding AS vector")
    for width, toasted in (3, 0), (40, 0), (900, 50 - FIRST_ROWS):
        gpu_conn.load(f"m{width}", random_model(width))
        gpu_conn.execute(f"""
            CREATE TABLE t{width} AS SELECT v, v::embedding AS e FROM generate_series(1, 50) AS id,
            LATERAL (SELECT array_agg(random())::vector AS v
                FROM generate_series(1, {width}) WHERE id > 0) s""")
        for column in "ve":
            query = f"SELECT gpuforest_predict('m{width}', {column}) FROM t{width}"
            assert_scored_from_pages(gpu_conn, query, declined=toasted)
    gpu_conn.execute("INSERT INTO t3 VALUES ('[1, 2, 3, 4]')")
    wrong = agreed_with_pages(gpu_conn, "SELECT gpuforest_predict('m3', v) FROM t3")
    assert "expects 3 features, not 4" in wrong.error[1]
