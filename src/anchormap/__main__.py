"""`python -m anchormap`."""

from anchormap.cli.main import main

main(prog_name="anchormap")
