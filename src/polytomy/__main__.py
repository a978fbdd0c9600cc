import sys

from polytomy.cli import script

sys.exit(script())
