"""Turns whatever names a database into a psycopg connection, and its notices into warnings."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from gpuforest._errors import Error, UnsupportedConnectionError, warn

Connection = psycopg.Connection[Any]


def _check_idle(status: int) -> None:
    if status != TransactionStatus.IDLE:
        raise Error(
            "the connection has a transaction open, so nothing would be committed: "
            "call conn.commit() or conn.rollback() first"
        )


def _is_sqlalchemy(target: Any, name: str) -> bool:
    return any(
        base.__name__ == name and base.__module__.startswith("sqlalchemy.engine")
        for base in type(target).__mro__
    )


def _beneath_sqlalchemy(conn: Any, stack: contextlib.ExitStack) -> Connection:
    dialect = f"{conn.dialect.name}+{conn.dialect.driver}"
    driver = conn.connection.driver_connection
    if isinstance(driver, psycopg.Connection):
        return driver
    if dialect != "postgresql+psycopg2":
        raise UnsupportedConnectionError(
            f"SQLAlchemy's {dialect} is not supported; use postgresql+psycopg, or pass a "
            "connection string"
        )
    _check_idle(driver.info.transaction_status)
    twin = psycopg.connect(driver.dsn, password=driver.info.password)
    return stack.enter_context(twin)


@contextlib.contextmanager
def connect(target: Any) -> Iterator[Connection]:
    """Lends a connection that has no transaction open. Closes only what it opened."""
    with contextlib.ExitStack() as stack:
        if isinstance(target, str):
            without_driver = re.sub(r"^postgresql\+\w+://", "postgresql://", target)
            target = stack.enter_context(psycopg.connect(without_driver))
        if _is_sqlalchemy(target, "Engine"):
            target = stack.enter_context(target.connect())
        if _is_sqlalchemy(target, "Connection"):
            target = _beneath_sqlalchemy(target, stack)
        if not isinstance(target, psycopg.Connection):
            kind = f"{type(target).__module__}.{type(target).__name__}".removeprefix("builtins.")
            raise UnsupportedConnectionError(
                f"cannot connect through a {kind}; pass a connection string, a psycopg 3 "
                "connection, or a SQLAlchemy engine or connection"
            )
        if target.closed:
            raise Error("the connection is closed; pass an open one, or a connection string")
        _check_idle(target.info.transaction_status)
        # A prepared statement outlives its transaction, and a pooler may then change the server.
        stack.callback(setattr, target, "prepare_threshold", target.prepare_threshold)
        target.prepare_threshold = None
        yield target


@contextlib.contextmanager
def transaction(conn: Connection) -> Iterator[None]:
    """Warns of the server's notices before it ends, so a warning made an error rolls it back."""
    notices: list[str] = []

    def keep(notice: psycopg.errors.Diagnostic) -> None:
        parts = (notice.message_primary, notice.message_detail, notice.message_hint)
        notices.append("\n".join(filter(None, parts)))

    with conn.transaction():
        conn.execute("SET LOCAL client_min_messages = notice")
        conn.add_notice_handler(keep)
        try:
            yield
        finally:
            conn.remove_notice_handler(keep)
            for text in dict.fromkeys(notices):
                warn(text)
