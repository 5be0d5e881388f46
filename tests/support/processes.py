"""Running code in a process of its own."""

import subprocess
import sys


def run_python(code, *arguments, **options):
    """Standard output of a fresh interpreter."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout
