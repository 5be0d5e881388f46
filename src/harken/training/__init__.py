"""Training: recipes, data, objectives and the one loop."""

import os

# Read by torch when it first allocates. Without huge pages, a step on a CPU spends a quarter of its
# time on page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
