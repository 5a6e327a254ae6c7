"""Prefect flows, schedules and the command line."""

import os
import sys

from attribution.core.errors import InputError
from attribution.core.platforms import require_linux

try:
    require_linux()  # Here, since importing any command or flow may crash elsewhere.
except InputError as _error:
    print(f"Error: {_error}", file=sys.stderr)
    sys.exit(2)

# These libraries read their settings on import. None may call home unless the user has asked it to.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}.items():
    os.environ.setdefault(_name, _value)
