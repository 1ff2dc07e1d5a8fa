import sys

from tpuml.cli.main import run

sys.exit(run())
