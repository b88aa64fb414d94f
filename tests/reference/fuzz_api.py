"""Has Schemathesis look for a 5xx. It changes and removes definitions, so the server must be a throwaway."""

import subprocess
import sys
import tempfile
from pathlib import Path

api, token = sys.argv[1:]
CONFIG = """
[phases.coverage]
unexpected-methods = []

# A generated source could make the server connect or listen anywhere.
[[operations]]
include-name = "PUT /v1/sources/{source}"
enabled = false

# And a generated sink could make it send anywhere.
[[operations]]
include-name = "PUT /v1/sinks/{sink}"
enabled = false

# This one never ends.
[[operations]]
include-name = "GET /v1/views/{view}/events"
enabled = false
"""
OPTIONS = "--checks not_a_server_error --phases examples,coverage,fuzzing --seed 1 --max-examples 100 --no-color"

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "schemathesis.toml").write_text(CONFIG)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api}/openapi.json", *OPTIONS.split()]
    command += ["--header", f"Authorization: Bearer {token}", "--suppress-health-check", "all"]
    subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)
