import sys

from polytomy.cli import main

sys.exit(main())
