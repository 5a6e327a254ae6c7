"""`python -m attribution_kernels` checks and times the kernels on this machine's GPU."""

from attribution_kernels.gpu_report import main

raise SystemExit(main())
