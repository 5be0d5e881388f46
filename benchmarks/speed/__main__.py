"""Time each feature from the command line and from Python, and the published computation too.

    python -m benchmarks.speed WORK [SECTION ...]

It prints the tables of docs/performance.md. WORK keeps the inputs, about 5 GB. The sections are
published, steps, detection, decoding, streams, reports, evaluation, scaling and training. With none
named, they all run.
"""

import sys
from pathlib import Path

from benchmarks.speed import commands, published, reports, scaling, streams

SECTIONS = {
    "published": published.detection,
    "steps": published.training_steps,
    "detection": commands.detection,
    "decoding": streams.decoding,
    "streams": streams.beside_files,
    "reports": reports.archive,
    "evaluation": commands.evaluation,
    "scaling": scaling.every_command,
    "training": commands.training_steps,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= SECTIONS.keys():
        sys.exit(__doc__)
    work = Path(sys.argv[1]).absolute()
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section](work)
