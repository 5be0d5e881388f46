"""MAT-SED's ablations on ESC Scenes.

    python -m benchmarks.ablations run SCENES WORK [NAME ...]
    python -m benchmarks.ablations report SCENES WORK

`run` resumes, and passes over runs that have a result. Several may run side by side. Each result
goes to this folder's results/, and its validation scores to WORK. `report` prints the tables.
"""

import sys
from pathlib import Path

from benchmarks.ablations.report import report
from benchmarks.ablations.runs import run

if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in ("run", "report"):
        sys.exit(__doc__)
    scenes = Path(sys.argv[2]).absolute()
    work = Path(sys.argv[3]).absolute()
    if sys.argv[1] == "run":
        run(scenes, work, sys.argv[4:])
    else:
        report(scenes, work)
