"""Files as people really keep them give the same scores, and damaged ones a clean error."""

import codecs
import gzip
import json
import pickle
import random
import shutil
import subprocess

import psycopg
import pytest

from support.corpus import FIXTURES, Case, cases_in, corpus_cases, fixture_cases

SCORES = "SELECT gpuforest_predict_all('m', by_row) FROM by_row ORDER BY id"


def is_json(case):
    return case.model.read_bytes()[:64].replace(b" ", b"").replace(b"\n", b"").startswith(b'{"')


def is_text(case):
    return is_json(case) or case.model.read_bytes().startswith(b"tree")


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def resaved(case, conn):
    """The model after each thing that editors, version control and pipelines do to a file."""
    content = case.model.read_bytes()
    crlf = content.replace(b"\n", b"\r\n")
    yield "CRLF", crlf
    yield "byte-order mark", codecs.BOM_UTF8 + content
    yield "byte-order mark and CRLF, as text", (codecs.BOM_UTF8 + crlf).decode()
    yield "no final newline", content.rstrip()
    yield "blank lines at the end", content + b"\n\n"
    if is_json(case):
        document = json.loads(content)
        yield "re-indented", json.dumps(document, indent="\t").replace("\n", "\r\n").encode()
        yield "reordered keys", json.dumps(shuffled(document, random.Random(0))).encode()
        yield (
            "extra keys",
            json.dumps({"owner": {"team": ["risk"]}, **document, "z": None}).encode(),
        )
        if b"NaN" not in content and b"Infinity" not in content:
            yield "through jsonb", conn.value("SELECT %s::jsonb::text", [content.decode()])


def is_sample(case):
    """The corpus's text files that are most likely to suffer: old, named or dart ones."""
    return is_text(case) and (
        "categories" in case.facts or "-v" in case.name or "dart" in case.name
    )


@pytest.mark.parametrize("case", fixture_cases(is_text) + corpus_cases(is_sample))
def test_a_resaved_file_gives_the_same_bits(case, cpu_conn):
    case.load(cpu_conn)
    case.create_tables(cpu_conn)
    case.check_outputs(cpu_conn, SCORES)
    clean = repr(cpu_conn.column(SCORES))
    for how, content in resaved(case, cpu_conn):
        case.load(cpu_conn, content=content)
        same = repr(cpu_conn.column(SCORES)) == clean
        assert same, how


def test_a_server_with_decimal_commas_reads_the_same_numbers(new_cluster):
    cluster = new_cluster()
    german = "de_DE.ISO-8859-1"
    compile_it = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", cluster.folder / german]
    if not shutil.which("localedef") or subprocess.run(compile_it, umask=0o022).returncode:
        pytest.skip("the system has no locale sources")
    cluster.stop()
    cluster.env |= {"LOCPATH": str(cluster.folder), "LC_ALL": german}
    cluster.configure({"lc_numeric": german, "lc_monetary": german})
    cluster.start()

    conn = cluster.connect()
    assert conn.value("SELECT to_char(1.5, 'FM9D9')") == "1,5"
    for case in cases_in(FIXTURES):
        with conn.transaction(force_rollback=True):
            case.load(conn)
            case.create_tables(conn)
            case.check_outputs(conn, SCORES)
            case.check_outputs(
                conn, "SELECT gpuforest_predict_all('m', features) FROM by_jsonb ORDER BY id"
            )


def refusal(conn, content):
    """Loads what must be refused, and returns the error's words."""
    with pytest.raises(psycopg.Error) as caught:
        conn.load("m", content)
    error = caught.value.diag
    assert error.sqlstate in ("22P03", "0A000", "54000"), caught.value
    assert error.message_hint
    assert conn.value("SELECT count(*) FROM gpuforest_models") == 0
    return f"{error.message_primary} {error.message_hint}".lower()


@pytest.mark.parametrize("case", fixture_cases())
def test_a_cut_file_is_refused(case, cpu_conn):
    content = case.model.read_bytes()
    for tenths in range(1, 8):
        words = refusal(cpu_conn, content[: len(content) * tenths // 10])
        assert any(cause in words for cause in ("truncated", "incomplete", "unexpected end")), words


@pytest.mark.parametrize("case", fixture_cases())
def test_a_file_with_a_zeroed_stretch_is_refused(case, cpu_conn):
    content = case.model.read_bytes()
    third = len(content) // 3
    refusal(cpu_conn, content[:third] + bytes(third) + content[2 * third :])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("/models/fraud.json", "pg_read_binary_file"),
        (b"fraud.ubj", "pg_read_binary_file"),
        ("C:\\models\\fraud v3.txt", "pg_read_binary_file"),
        (b"", "empty"),
        (gzip.compress(b"{}", mtime=0), "gzip"),
        (pickle.dumps({"trees": []}), "pickle"),
        ('{"name": "fraud"}', "model"),
    ],
    ids=["path", "file name", "Windows path", "empty", "gzip", "pickle", "other JSON"],
)
def test_what_is_no_model_is_refused_with_the_cause(content, cause, cpu_conn):
    assert cause in refusal(cpu_conn, content)


def test_a_refused_file_leaves_the_active_version_alone(cpu_conn):
    case = Case(FIXTURES / "xgboost-binary")
    case.load(cpu_conn)
    case.create_tables(cpu_conn)
    with pytest.raises(psycopg.DataError):
        cpu_conn.load("m", case.model.read_bytes()[:-100])
    assert cpu_conn.rows("SELECT version, active FROM gpuforest_models") == [(1, True)]
    case.check_outputs(cpu_conn, SCORES)
