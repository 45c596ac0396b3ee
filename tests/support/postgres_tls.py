"""A real PostgreSQL with a certificate for 127.0.0.1, and a user that needs a password."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.identity import Authority
from tests.support.postgres import USER, running


@contextmanager
def running_with_tls():
    with running() as server:
        server.authority = Authority()
        with psycopg.connect(server.url, autocommit=True) as connection:
            folder = Path(connection.execute("SHOW data_directory").fetchone()[0])
            connection.execute("CREATE USER ada PASSWORD 'right'")
            connection.execute("ALTER SYSTEM SET ssl = on")
        for name, pem in server.authority.issue("127.0.0.1").items():
            file = folder / name.replace("tls", "server")
            file.touch(mode=0o600)
            file.write_text(pem)
            if USER:
                shutil.chown(file, USER)
        rules = "host all postgres all trust\nhostssl all all all scram-sha-256\n"
        (folder / "pg_hba.conf").write_text(rules)
        server.crash()
        server.start()
        yield server
