"""Where the tests find their files."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONFORMANCE = ROOT / "tests" / "conformance"
SHARED = ROOT.parent / "shared"

NO_SHARED_DATA = "needs data that may not be in the repository"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=NO_SHARED_DATA)
