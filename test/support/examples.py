"""Runs a page's ```sql blocks in psql, and compares what they print with what the page states.

CONTRIBUTING.md says how a page states a result.
"""

import re
import subprocess
import textwrap
from dataclasses import dataclass

from support.database import program

BLOCK = re.compile(
    r"^ *```sql *\n(.*?)^ *``` *$(?:\s*^ *```text *\n(.*?)^ *```)?", re.MULTILINE | re.DOTALL
)
ARROWS = re.compile(r"((?:\s*-- =>.*)+)")
MESSAGE = "(?:ERROR|WARNING|NOTICE):"

# psql prints the first above each result, and we have it print the second after each step.
TITLE = "@@result"
END = "@@step"


@dataclass
class Step:
    """Some statements, and what the page says that the last of them prints, if it does."""

    sql: str
    stated: str | None

    @property
    def fails(self):
        return bool(self.stated and self.stated.lstrip().startswith("ERROR:"))


def steps_of(page):
    for block in BLOCK.finditer(page):
        *parts, rest = ARROWS.split(textwrap.dedent(block[1]))
        for sql, arrows in zip(parts[::2], parts[1::2], strict=True):
            yield Step(sql, arrows.replace("-- =>", ""))
        yield Step(rest, block[2])


def _run(steps, dsn, **options):
    """What each step printed. The list ends early at an error that the page does not state."""
    script = "".join(
        f"\\set ON_ERROR_STOP {not step.fails}\n{step.sql}\n\\echo {END}\n" for step in steps
    )
    flags = ["--no-psqlrc", "--quiet", "--no-align", "-Pfooter=off", f"-Ptitle={TITLE}"]
    done = subprocess.run(
        [program("psql"), *flags, "-vSHOW_CONTEXT=never", dsn],
        input=script,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        **options,
    )
    *outputs, rest = done.stdout.split(f"{END}\n")
    assert done.returncode == 0, f"an example failed:\n{rest[-2000:]}"
    return outputs


def _last(output, start):
    """The last result or message in `output` that begins with `start`."""
    pieces = re.split(f"^(?={TITLE}|{MESSAGE})", output, flags=re.MULTILINE)
    return next((piece for piece in reversed(pieces) if re.match(start, piece)), "")


def _agree(stated, printed):
    def squeezed(text):
        return re.sub(r" ?\| ?", "|", " ".join(text.split()))

    pattern = " ?.* ?".join(re.escape(part.strip()) for part in squeezed(stated).split("..."))
    return re.fullmatch(pattern, squeezed(printed))


def _check(step, output):
    if re.match(rf"\s*{MESSAGE}", step.stated):
        stated, printed = step.stated, _last(output, MESSAGE)
    else:
        stated, rules = re.subn(r"^ *-{3,}[-+]* *$", "", step.stated, flags=re.MULTILINE)
        stated = re.sub(r"\(\d+ rows?\)\s*$", "", stated)
        # Below the title come the column names, which a page gives only above a rule.
        printed = "\n".join(_last(output, TITLE).splitlines()[1 if rules else 2 :])
    assert _agree(stated, printed), (
        f"{step.sql.strip()}\n\nThe page states:\n{step.stated}\n\npsql printed:\n{printed[:2000]}"
    )
    if step.fails:
        assert len(re.findall("^ERROR:", output, re.MULTILINE)) == 1, output


def check_examples(page, dsn, **options):
    """Fails unless the examples in the text `page` run, and print what it states."""
    steps = list(steps_of(page))
    for step, output in zip(steps, _run(steps, dsn, **options), strict=True):
        if step.stated is not None:
            _check(step, output)


def blocks(page, heading):
    """The text of each sql and pgsql block in one section of a page."""
    section = page.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```(?:pg)?sql\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
