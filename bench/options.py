"""The command lines of the benchmarks."""

import argparse
import sys

from tests.support.control_plane import missing_programs


def make_parser(description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def parse_with_kubernetes(parser: argparse.ArgumentParser, what: str) -> argparse.Namespace:
    """Exits if Kubernetes is not installed."""
    parser.add_argument("--skip-if-missing", action="store_true", help="succeed if Kubernetes is not installed")
    arguments = parser.parse_args()
    if missing := missing_programs():
        print(f"SKIPPED {what}, for lack of {', '.join(missing)}; run `make needs-test`.", file=sys.stderr)
        sys.exit(0 if arguments.skip_if_missing else 1)
    return arguments
