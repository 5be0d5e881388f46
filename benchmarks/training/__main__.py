"""Training on five sets: cattle, birds, lungs, birdsong and ESC Scenes.

DATA holds field/, birdsong/, esc50/ and ambience/. Both commands keep what they have done in WORK,
and go on from there. Several `methods` may run side by side.
"""

import argparse
from pathlib import Path

from benchmarks.training import defaults
from benchmarks.training.sets import COLLARS


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.training", description=__doc__)
    parser.add_argument("what", choices=["defaults", "methods"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", choices=list(COLLARS))
    parser.add_argument("--recipe", default="quick", help="a recipe, or `student` of `accurate`")
    parser.add_argument("--only", nargs="+", help="of the methods")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    data = arguments.data.absolute()
    work = arguments.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    if arguments.what == "defaults":
        names = arguments.sets or list(COLLARS)
        defaults.run(names, arguments.recipe, data, work, arguments.threads)
    else:
        from benchmarks.training import methods  # It loads torch.

        methods.run(arguments.sets, arguments.only, data, work, arguments.threads)


if __name__ == "__main__":
    main()
