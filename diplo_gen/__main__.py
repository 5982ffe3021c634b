import sys

from diplo_gen.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
