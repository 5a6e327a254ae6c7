"""Prefect flows, schedules and the command line."""

import os

# These libraries read their settings on import. None may call home unless the user has asked it to.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    # On a CPU with bf16, importing bitsandbytes would fetch native code from the hub, which we never call.
    "LOCAL_KERNELS": f"kernels-community/quantization-bitsandbytes={os.devnull}",
}.items():
    os.environ.setdefault(_name, _value)
