"""Connects with psql and ADBC to listeners that have a certificate: with TLS, and in vain without."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi

postgres, flight, token, certificate = sys.argv[1:]
COUNT = "SELECT count(*) FROM gps"


def psql(mode):
    arguments = ["psql", "-XAtw", f"postgresql://anyone:{token}@{postgres}/weir", "-c", COUNT]
    environment = {"PATH": os.environ["PATH"], "PGSSLMODE": mode, "PGSSLROOTCERT": certificate}
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=120, check=False)


def adbc(scheme, options):
    options = {DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {token}", **options}
    with dbapi.connect(f"{scheme}://{flight}", options, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(COUNT)
        return cursor.fetchall()


secured, plain = psql("verify-full"), psql("disable")
assert secured.stdout == "120\n", secured
assert plain.returncode != 0 and "needs TLS" in plain.stderr, plain

assert adbc("grpc+tls", {DatabaseOptions.TLS_ROOT_CERTS.value: Path(certificate).read_text()}) == [(120,)]
with pytest.raises(dbapi.OperationalError):
    adbc("grpc", {})
