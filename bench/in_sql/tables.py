"""The payments table and its variants. Each repeats one seed table, which is quick to do."""

import random
from concurrent.futures import ThreadPoolExecutor

import payments
from in_sql.setting import Setting, value
from workloads import SCORING_SEED

SEED_ROWS = 100_000
UPDATED_PAGES = 8192  # by one statement
NAMES = [feature.name for feature in payments.FEATURES]
LEADING = "id, timestamptz '2026-01-01' + id * interval '3 s' AS created_at, 'ref-' || id AS ref"

# The same features as another application might declare them.
OTHER_TYPES = {
    "amount_0": "float8",
    "amount_1": "numeric",
    "amount_2": "numeric(18, 6)",
    "amount_3": "amount",
    "channel": "channel",
    "device": "char(10)",
    "country": "varchar(20)",
    "merchant_type": "varchar",
    "count_0": "smallint",
    "count_1": "bigint",
    "count_2": "numeric(4)",
    "count_3": "smallint",
    "ratio_0": "real",
    "ratio_1": "real",
    "ratio_2": "numeric(8, 5)",
    "ratio_3": "numeric",
}


def seed(setting: Setting) -> str:
    with setting.new_table("payments_seed") as conn:
        if conn:
            columns = ", ".join(f"{f.name} {f.sql_type}" for f in payments.FEATURES)
            conn.execute(f"CREATE UNLOGGED TABLE payments_seed (n bigint, {columns})")
            with conn.cursor().copy("COPY payments_seed FROM STDIN") as copy:
                copy.write(payments.as_copy_text(payments.rows(SEED_ROWS, SCORING_SEED)))
    return "payments_seed"


def repeated(setting: Setting, name: str, columns: dict[str, str], rows: int) -> str:
    """A table of a key, a time, a reference, and then these expressions on the seed's rows."""

    def copy_from(start: int) -> str:
        numbered = f"SELECT n + {start} AS id, * FROM {name}_once"
        return f"SELECT {LEADING}, {', '.join(columns)} FROM ({numbered}) s WHERE id <= {rows}"

    def insert(start: int) -> None:
        with setting.connect() as conn:
            conn.execute(f"INSERT INTO {name} {copy_from(start)}")

    with setting.new_table(name) as conn:
        if conn:
            values = ", ".join(f"{value} AS {column}" for column, value in columns.items())
            once = f"SELECT n, {values} FROM {seed(setting)} s WHERE n <= {rows}"
            conn.execute(f"CREATE UNLOGGED TABLE {name}_once AS {once}")
            conn.execute(f"CREATE UNLOGGED TABLE {name} AS {copy_from(0)}")
            with ThreadPoolExecutor(min(8, setting.workers + 1)) as pool:
                list(pool.map(insert, range(SEED_ROWS, rows, SEED_ROWS)))
            conn.execute(f"DROP TABLE {name}_once")
    return name


def plain(setting: Setting, rows: int) -> str:
    rows = min(rows, setting.rows)
    name = "payments" if rows == setting.rows else f"payments_{rows}"
    return repeated(setting, name, {name: name for name in NAMES}, rows)


def just_updated(setting: Setting) -> str:
    """Has a new version of every row, and no vacuum since. The caller drops it."""
    name = repeated(setting, "payments_updated", {name: name for name in NAMES}, setting.rows)

    def update(first_page: int) -> None:
        pages = f"ctid >= '({first_page},0)' AND ctid < '({first_page + UPDATED_PAGES},0)'"
        with setting.connect() as conn:
            conn.execute(f"UPDATE {name} SET created_at = created_at + '1 s' WHERE {pages}")

    with setting.connect() as conn:
        conn.execute(f"ALTER TABLE {name} SET (autovacuum_enabled = off)")
        pages = value(conn, "SELECT relpages FROM pg_class WHERE relname = %s", [name])
        with ThreadPoolExecutor(min(8, setting.workers + 1)) as pool:
            list(pool.map(update, range(0, pages, UPDATED_PAGES)))
    return name


def with_named_nulls(setting: Setting, rows: int) -> str:
    """For CatBoost, which takes no missing category."""
    named = {name: f"coalesce({name}, '{payments.NULL_NAME}')" for name in payments.CATEGORICAL}
    columns = {name: named.get(name, name) for name in NAMES}
    return repeated(setting, f"payments_named_{rows}", columns, rows)


def with_other_types(setting: Setting, rows: int) -> str:
    """The columns are shuffled too, so that values of fixed and varying length alternate."""
    with setting.connect() as conn:
        if not value(conn, "SELECT to_regtype('channel')"):
            labels = payments.FEATURES[NAMES.index("channel")].labels()
            conn.execute(f"CREATE TYPE channel AS ENUM {tuple(labels)}")
            conn.execute("CREATE DOMAIN amount AS numeric(14, 2) CHECK (VALUE >= 0)")
    shuffled = random.Random(0).sample(NAMES, len(NAMES))
    columns = {n: f"{n}::{OTHER_TYPES[n]}" if n in OTHER_TYPES else n for n in shuffled}
    return repeated(setting, f"payments_other_{rows}", columns, rows)


def as_jsonb(setting: Setting, rows: int) -> str:
    return repeated(setting, f"payments_jsonb_{rows}", {"features": "to_jsonb(s) - 'n'"}, rows)
