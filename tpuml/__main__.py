import sys

from tpuml.cli.main import main

sys.exit(main())
